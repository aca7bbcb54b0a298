"""From the detections of several tiles or models to one image's."""
