"""Exact, deterministic post-processing for object detectors. Only the names in `__all__` are public."""

from boxsieve import ops, pickle_paths  # noqa: F401
from boxsieve.basics.errors import DeviceUnavailable, InvalidInput
from boxsieve.basics.photo_files import open_photo
from boxsieve.heads.head import Head
from boxsieve.merging.merge import merge
from boxsieve.planning.options import Options
from boxsieve.postprocessing.pipeline import postprocess
from boxsieve.postprocessing.postprocessor import Postprocessor
from boxsieve.postprocessing.saving import saved_program
from boxsieve.results.detections import Detections, ImageDetections
from boxsieve.results.masks import Masks

__all__ = [
    "Detections",
    "DeviceUnavailable",
    "Head",
    "ImageDetections",
    "InvalidInput",
    "Masks",
    "Options",
    "Postprocessor",
    "merge",
    "open_photo",
    "ops",
    "postprocess",
    "saved_program",
]
