"""Small calls of the heads that `problems.py` does not make: maps, dense families and counted rows."""

import numpy as np

from boxsieve import Head
from tests import raw_maps

_SIZE = raw_maps.SIZE


def _raw(layout, arrange, **fields):
    def make(random):
        maps = raw_maps.yolov8_maps if layout == "yolov8_raw" else raw_maps.yolov5_maps
        anchors = {} if layout == "yolov8_raw" else {"anchor_sizes": raw_maps.ANCHORS}
        head = Head(layout, input_size=_SIZE, class_count=3, **anchors, **fields)
        return arrange(maps(random, 3, 3 * head.keypoint_count)), head

    return make


def _family(layout, shapes, **fields):
    """Probabilities pass for any of a family's values."""
    return lambda random: (
        [random.random(shape, np.float32) for shape in shapes],
        Head(layout, input_size=_SIZE, **fields),
    )


def _tflite(random):
    boxes = np.sort(random.random((2, 9, 2, 2), np.float32), axis=2).reshape(2, 9, 4)
    classes, scores = random.integers(0, 3, (2, 9)).astype("f4"), random.random((2, 9), np.float32)
    return [boxes, classes, scores, np.float32([9, 4])], Head("tflite", input_size=_SIZE)


_CELLS = (96, 24, 6)
_RULE = {"strides": (8, 16, 32), "cell_offset": 0.5, "coding": "size", "unit": "stride"}
CASES = {
    "yolov8_maps": _raw("yolov8_raw", list, keypoint_count=2),
    "yolov8_split": _raw(
        "yolov8_raw", lambda maps: raw_maps.channels_last(raw_maps.split(maps, True)), channels_last=True
    ),
    "yolov5_maps": _raw("yolov5_raw", list),
    "yolov5_channels": _raw("yolov5_raw", raw_maps.anchors_in_channels),
    "yunet": _family("yunet", [(2, cells, width) for width in (1, 1, 4, 10) for cells in _CELLS]),
    "retinaface": _family("retinaface", [(2, 252, width) for width in (4, 2, 10)]),
    "retinaface_logits": lambda random: (
        [random.normal(size=(2, 252, width)).astype("f4") for width in (4, 2, 10)],
        Head("retinaface", input_size=_SIZE, activation="softmax"),
    ),
    "scrfd_unbatched": _family("scrfd", [(2 * cells, width) for width in (1, 4, 10) for cells in _CELLS]),
    "centerface": _family("centerface", [(2, width, 16, 24) for width in (1, 2, 2, 10)]),
    "dense_mixed": _family("dense", [(2, 126, 4), *((2, cells, 3) for cells in _CELLS)], **_RULE),
    "tflite": _tflite,
}


def case(name):
    """Its inputs, head and photo sizes."""
    inputs, head = CASES[name](np.random.default_rng(list(CASES).index(name)))
    return inputs, head, [(480, 640), (1000, 700)][: 1 if "unbatched" in name else 2]
