"""Where the pickles of release 0.1.0 look for these classes."""

from boxsieve.results.detections import Detections, ImageDetections

__all__ = ["Detections", "ImageDetections"]
