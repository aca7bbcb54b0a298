"""From a detector's output to its detections."""
