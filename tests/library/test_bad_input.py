"""Bad input is refused with a message that names the argument, what arrived and, where known, the cure."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput, Options
from boxsieve.postprocessing.request import prepare
from tests.processes import allocating_under


def zeros(*shape, dtype="f4"):
    return np.zeros(shape, dtype)


@contextmanager
def refusal(*words):
    with pytest.raises(InvalidInput) as caught:
        yield
    for word in words:
        assert word in str(caught.value)


ROWS = zeros(1, 5, 6)
PAIR = {"boxes": zeros(1, 5, 4), "scores": zeros(1, 5, 3)}
SIZED = Head("rows", input_size=(64, 64))
TURNED = Head("rows", box_format="cxcywhr", score_index=5, id_index=-1)


class Unreadable:
    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **_):
        raise BufferError("an unusual dtype")


# The inputs, the head, keywords, and words that the message must hold.
BAD_CALLS = {
    "unknown layout": (ROWS, "yolov9", {}, ["layout", "yolov9", "yolov8"]),
    "head of another type": (ROWS, {"layout": "rows"}, {}, ["head", "Head"]),
    "misspelt option": (ROWS, "rows", {"iou_treshold": 0.5}, ["iou_treshold", "iou_threshold"]),
    "a head's field as an option": (ROWS, "rows", {"class_count": 80}, ["class_count is a field of Head"]),
    "yolox without its size": (ROWS, "yolox", {}, ["input_size"]),
    "saved bfloat16": (zeros(1, 5, 6, dtype="V2"), "rows", {}, ["before saving", "view(ml_dtypes.bfloat16)"]),
    "options of another type": (ROWS, "rows", {"options": 0.5}, ["options", "0.5"]),
    "unknown device": (ROWS, "rows", {"device": "gpu"}, ["device", "gpu", "cuda"]),
    "malformed device": (ROWS, "rows", {"device": "cuda:x"}, ["device", "cuda:x"]),
    "not an array": (None, "rows", {}, ["None"]),
    "text": ("output.npy", "rows", {}, ["output.npy", "array"]),
    "no batch axis": (zeros(84, 100), "yolov8", {}, ["[84, 100]", "batch"]),
    "an axis too many": (zeros(1, 1, 84, 100), "yolov8", {}, ["[1, 1, 84, 100]"]),
    "yolov8 as yolov5": (zeros(1, 84, 8400), "yolov5", {}, ["[1, 84, 8400]", "yolov8"]),
    "too few channels": (zeros(1, 6, 9), Head("yolov8", class_count=3), {}, ["[1, 6, 9]", "class_count"]),
    "too many keypoints": (
        zeros(1, 8, 9),
        Head("yolov8", class_count=1, keypoint_count=2),
        {},
        ["keypoint_count"],
    ),
    "no angle": (zeros(1, 5, 9), Head("yolov8", class_count=1, box_format="cxcywhr"), {}, ["[1, 5, 9]"]),
    "wrong grid": (
        zeros(1, 100, 85),
        Head("yolox", input_size=(416, 416)),
        {},
        ["100", "3549", "input_size"],
    ),
    "narrow rows": (zeros(1, 5, 5), "rows", {}, ["id_index"]),
    "box past the row": (ROWS, Head("rows", coord_start=3), {}, ["coord_start"]),
    "complex": (zeros(1, 5, 6, dtype="c8"), "rows", {}, ["complex64", "float32"]),
    "int32": (zeros(1, 5, 6, dtype="i4"), "rows", {}, ["int32", "float32"]),
    "objects": (zeros(1, 5, 6, dtype="O"), "rows", {}, ["object"]),
    "int8 without a scale": (zeros(1, 5, 6, dtype="i1"), "rows", {}, ["int8", "scale"]),
    "no scale for an input": (
        PAIR | {"scores": zeros(1, 5, 3, dtype="i1")},
        Head("boxes_scores", scale={"logits": 1}),
        {},
        ["scale", "scores", "logits"],
    ),
    "a scale for floats": (ROWS, Head("rows", scale=0.5), {}, ["scale", "int8"]),
    "one array for two": (ROWS, "boxes_scores", {}, ["boxes", "scores"]),
    "missing input": ({"boxes": PAIR["boxes"]}, "boxes_scores", {}, ["scores"]),
    "unknown input": (PAIR | {"anchor": zeros(5, 4)}, "boxes_scores", {}, ["anchor"]),
    "row counts differ": (PAIR | {"boxes": zeros(1, 7, 4)}, "boxes_scores", {}, ["[1, 7, 4]", "5"]),
    "batches differ": (PAIR | {"boxes": zeros(2, 5, 4)}, "boxes_scores", {}, ["[2, 5, 4]"]),
    "boxes for other classes": (PAIR | {"boxes": zeros(1, 5, 2, 4)}, "boxes_scores", {}, ["[1, 5, 2, 4]"]),
    "three coordinates": (PAIR | {"boxes": zeros(1, 5, 3)}, "boxes_scores", {}, ["boxes", "[1, 5, 3]"]),
    "too few anchors": (PAIR | {"anchors": zeros(4, 4)}, "boxes_scores", {}, ["anchors", "[4, 4]"]),
    "variances without anchors": (PAIR, Head("boxes_scores", variances=(1, 1)), {}, ["variances", "anchors"]),
    "class_count differs": (PAIR, Head("boxes_scores", class_count=2), {}, ["class_count", "2", "3"]),
    "detr counts its background": (PAIR, Head("detr", class_count=3), {}, ["class_count", "3"]),
    "no such background": (PAIR, Head("boxes_scores", background_class=3), {}, ["background_class", "3"]),
    "no such class": (PAIR, "boxes_scores", {"classes": [3]}, ["classes", "3"]),
    "too few score thresholds": (
        PAIR,
        "boxes_scores",
        {"score_threshold": [0, 0]},
        ["score_threshold", "2", "3"],
    ),
    "too many iou thresholds": (
        PAIR,
        "boxes_scores",
        {"iou_threshold": [0] * 4},
        ["iou_threshold", "4", "3"],
    ),
    "photo without input_size": (ROWS, "rows", {"image_sizes": [(9, 9)]}, ["image_sizes", "input_size"]),
    "letterbox without input_size": (
        ROWS,
        Head("rows", normalized=True),
        {"image_sizes": [(9, 9)]},
        ["input_size"],
    ),
    "too many photos": (ROWS, SIZED, {"image_sizes": [(9, 9)] * 2}, ["image_sizes", "2"]),
    "photo with channels": (ROWS, SIZED, {"image_sizes": [(9, 9, 3)]}, ["image_sizes", "height"]),
    "empty photo": (ROWS, SIZED, {"image_sizes": [(0, 9)]}, ["image_sizes", "0"]),
    "stretched rotated boxes": (
        ROWS,
        replace(TURNED, input_size=(64, 64), resize="stretch"),
        {"image_sizes": [(64, 128)]},
        ["rotated", "stretch"],
    ),
    "too long a photo": (ROWS, SIZED, {"image_sizes": [(1, 2**16 + 1)]}, ["65,536 pixels"]),
    "too long an answer": (ROWS, "rows", {"max_detections": 2**20 + 1}, ["1,048,576"]),
    "names past the classes": (
        zeros(1, 84, 9),
        Head("yolov8", class_names="coco91"),
        {},
        ["class_names names class 90", "pass coco"],
    ),
    "blending rotated boxes": (
        ROWS,
        TURNED,
        {"method": "blend"},
        ['"blend" is defined for upright', '"greedy"'],
    ),
    "a tensor that NumPy cannot import": (Unreadable(), "rows", {}, ["as an array (an unusual dtype)"]),
    "an enormous answer": (zeros(64, 5, 6), "rows", {"max_detections": 2**31 - 1}, ["max_detections"]),
    "too many candidates": (
        {
            "boxes": np.broadcast_to(zeros(4), (1, 2**20, 4)),
            "scores": np.broadcast_to(zeros(1), (1, 2**20, 2**13)),
        },
        "boxes_scores",
        {"multi_label": True},
        ["at most", "8,589,934,592"],
    ),
}


@pytest.mark.parametrize("fault", BAD_CALLS)
def test_a_bad_call(fault):
    inputs, head, keywords, words = BAD_CALLS[fault]
    with refusal(*words):
        boxsieve.postprocess(inputs, head, **keywords)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("score_threshold", float("nan")),
        ("score_threshold", "0.5"),
        ("score_threshold", []),
        ("score_threshold", None),
        ("iou_threshold", 45),
        ("iou_threshold", -0.1),
        ("max_detections", -1),
        ("max_detections", 2.5),
        ("max_per_class", True),
        ("max_candidates", 2**31),
        ("multi_label", "false"),
        ("classes", 3),
        ("method", "soft"),
        ("sigma", 0),
        ("overlap", "giou"),
    ],
)
def test_a_bad_option(name, value):
    with refusal(name, repr(value)):
        Options(**{name: value})


@pytest.mark.parametrize(
    ("layout", "name", "value"),
    [
        ("yolov8", "class_count", 0),
        ("yolov8", "keypoint_count", -1),
        ("yolov8", "box_format", "yxhw"),
        ("yolov8", "activation", "relu"),
        ("yolov8", "input_size", 640),
        ("yolov8", "input_size", (640, 0)),
        ("yolov8", "resize", "crop"),
        ("yolov8", "scale", 0),
        ("yolov8", "zero_point", 3),
        ("rows", "strides", (8, 16)),
        ("yolov8", "score_index", 1),
        ("yolox", "input_size", None),
        ("boxes_scores", "variances", (0.1, 0.1, 0.2)),
        ("rows", "activation", "softmax"),
        ("rows", "id_index", -2),
    ],
)
def test_a_bad_head(layout, name, value):
    with refusal(name):
        Head(layout, **{name: value})


@pytest.mark.parametrize(
    ("families", "cure"),
    [
        ("yolo11 YOLOv11 yolo11n-pose yolov8n yolov8-seg yolov9 yolo12 pose obb", "uses the layout yolov8"),
        ("yolov5s yolov7", "uses the layout yolov5"),
        ("yolox_nano", "uses the layout yolox"),
        ("yolo26 yolov10n", "uses the layout end_to_end"),
        ("SSD mobilenet_ssd EfficientNMS", "uses the layout boxes_scores"),
    ],
)
def test_a_family_is_told_its_layout(families, cure):
    for family in families.split():
        with refusal(cure):
            Head(family)


@pytest.mark.parametrize(
    ("shape", "head", "cure"),
    [
        ((1, 8400, 84), "yolov5", "transpose it, and use the layout yolov8"),
        ((1, 8400, 84), "end_to_end", "transpose it, and use the layout yolov8"),
        ((1, 116, 8400), "yolov8", "; for a segmentation head set mask_count=32"),
        ((1, 84, 8400), Head("yolov5", class_count=80), "use the layout yolov8"),
        ((1, 85, 25200), Head("yolov5", class_count=80), "transpose"),
        ((1, 25200, 85), Head("yolov8", class_count=80), "use the layout yolov5"),
        ((3, 8400, 84), Head("yolov8", class_count=80), "transpose"),
        ((1, 2100, 84), Head("yolov8", class_count=80), "transpose"),
        ((1, 2100, 116), Head("yolov8", class_count=80), "transpose"),
        ((2, 2100, 56), Head("yolov8", class_count=1), "transpose"),
        ((2, 2100, 56), Head("yolov8", class_count=1, keypoint_count=17), "transpose"),
        ((1, 8400, 404), Head("yolov8", class_count=1, keypoint_count=133), "transpose"),
        ((1, 21504, 20), Head("yolov8", class_count=15, box_format="cxcywhr"), "transpose"),
    ],
)
def test_a_usual_export_is_offered_its_cure_and_not_read_as_extras(shape, head, cure):
    with refusal(str(list(shape)), cure):
        boxsieve.postprocess(zeros(*shape), head)


@pytest.mark.parametrize("extra_count", [1, 32, 512, 8316])
def test_extras_are_refused_until_the_head_counts_them(extra_count):
    for row_count in (0, 1, 84, 8400):
        output = np.broadcast_to(zeros(1), (1, 84 + extra_count, row_count))
        with refusal(f"class_count={80 + extra_count}", f"extra_count={extra_count} "):
            prepare(output, Head("yolov8", class_count=80), None)
        plan = prepare(output, Head("yolov8", extra_count=extra_count), None).plan
        assert plan.template.extras.column_count == extra_count


def test_a_slice_of_detections_is_told_what_to_write():
    with pytest.raises(TypeError, match=r"one image's number.*list\(found\)\[1:\]"):
        boxsieve.postprocess(ROWS, "rows")[1:]


def test_invalid_input_is_a_value_error():
    with pytest.raises(ValueError, match="layout"):
        Head("")


def test_numpy_scalars_and_arrays_serve_as_options():
    given = Options(
        score_threshold=np.float32([0.5, 0.25]), max_detections=np.int64(7), classes=np.int8([1, 0])
    )
    assert given == Options(score_threshold=(0.5, 0.25), max_detections=7, classes={0, 1})


def test_a_cached_call_does_not_let_a_bad_one_through():
    boxsieve.postprocess(ROWS, "rows", max_detections=1)
    with refusal("max_detections"):
        boxsieve.postprocess(ROWS, "rows", max_detections=True)


def test_a_device_that_does_not_exist_is_an_error_not_a_fallback():
    with pytest.raises(boxsieve.DeviceUnavailable, match="99"):
        boxsieve.postprocess(ROWS, "rows", device="cuda:99")


def test_asking_for_cuda_where_there_is_none_says_why():
    code = "import boxsieve, numpy; boxsieve.postprocess(numpy.ones((1, 1, 6), 'f4'), 'rows', device='cuda')"
    env = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": os.path.dirname(boxsieve.__path__[0])}
    errors = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True).stderr
    assert "DeviceUnavailable: " in errors
    assert any(cause in errors.split("DeviceUnavailable: ")[-1] for cause in ("driver", "CuPy", "device"))


@pytest.mark.parametrize("max_detections", [None, 300])
def test_a_billion_empty_images_are_refused_before_any_workspace(postprocess, max_detections):
    empty = np.zeros((2**30, 0, 6), np.float32)
    postprocess(empty[:1], "rows")
    with allocating_under(2**20), pytest.raises(InvalidInput, match="the result would take"):
        postprocess(empty, "rows", max_detections=max_detections)


@pytest.mark.parametrize("length", [2**31, 2**32 + 7])
def test_an_empty_axis_does_not_hide_one_too_long_to_count(postprocess, length):
    with pytest.raises(InvalidInput, match="an axis of output may have at most"):
        postprocess(np.empty((0, length, 6), "f4"), "rows", max_detections=None)


def test_many_empty_images_of_wide_rows_need_no_vast_launch(postprocess):
    found = postprocess(
        np.empty((40, 0, 2**20 + 6), "f4"), Head("rows", extra_count=2**20), max_detections=None
    )
    assert (found.extras.shape, found.counts.any()) == ((40, 0, 2**20), False)
