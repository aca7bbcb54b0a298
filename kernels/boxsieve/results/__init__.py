"""What a call returns: its fields, their one allocation, `Detections` and exports."""
