"""Every layout: a module of its name, whose `LAYOUT` describes it."""

from importlib import import_module

from boxsieve.heads.layout import Layout

_NAMES = (
    "yolov8",
    "yolov5",
    "yolox",
    "boxes_scores",
    "detr",
    "rows",
    "rtdetr",
    "end_to_end",
    "yolov8_raw",
    "yolov5_raw",
)

LAYOUTS: dict[str, Layout] = {name: import_module(f"{__name__}.{name}").LAYOUT for name in _NAMES}
