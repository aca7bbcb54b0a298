"""What a call returns: its fields, `Detections`, `Masks` and exports."""
