"""Exact, deterministic post-processing for object detectors. Only the names in `__all__` are public."""

from boxsieve import ops
from boxsieve.detections import Detections
from boxsieve.errors import DeviceUnavailable, InvalidInput
from boxsieve.head import Head
from boxsieve.merging import merge
from boxsieve.options import Options
from boxsieve.pipeline import postprocess

__all__ = [
    "Detections",
    "DeviceUnavailable",
    "Head",
    "InvalidInput",
    "Options",
    "merge",
    "ops",
    "postprocess",
]
