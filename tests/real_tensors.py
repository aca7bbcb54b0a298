"""Real detectors' outputs, their heads, and the check against the detections of each model's own code."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from boxsieve import Head, Options
from tests.compare import host_array

DIRECTORY = Path(__file__).resolve().parent / "data" / "models"
SETTINGS = ("deploy", "eval")


@cache
def load(file):
    with np.load(DIRECTORY / f"{file}.npz") as archive:
        stored = {key: archive[key] for key in archive.files}
    for array in stored.values():
        array.flags.writeable = False
    return stored


@dataclass(frozen=True)
class Model:
    """One way to read a file. `keys` maps input names to the file's arrays; unset, it has one tensor."""

    name: str
    file: str
    head: Head
    keys: dict = field(default_factory=dict)
    photo_tolerance: float = 0.01

    def __str__(self):
        return self.name

    def inputs(self):
        stored = load(self.file)
        return {name: stored[key] for name, key in self.keys.items()} if self.keys else stored["output"]

    def image_sizes(self):
        return [tuple(size) for size in load(self.file)["orig_hw"].tolist()]

    def options(self, setting):
        score, iou, most, multi_label, most_candidates = load(self.file)[f"{setting}_params"].tolist()
        return Options(
            score_threshold=score,
            max_detections=int(most) or None,
            multi_label=bool(multi_label),
            max_candidates=int(most_candidates) or None,
            **({"method": "none"} if np.isnan(iou) else {"iou_threshold": iou}),
        )


def _single(file, layout, side, photo_tolerance=0.01, **fields):
    return Model(file, file, Head(layout, input_size=(side, side), **fields), {}, photo_tolerance)


def _face(name, keys, **fields):
    head = Head(
        "boxes_scores", background_class=0, normalized=True, input_size=(480, 640), resize="stretch", **fields
    )
    return Model(name, "ssd_face_640x480", head, keys)


_INT8 = {"scale": 0.020402077585458755, "zero_point": 24}
_RAW_FACE = {"boxes": "deltas", "scores": "logits", "anchors": "anchors"}
MODELS = (
    _single("yolov8n_640", "yolov8", 640),
    _single("yolov8n_640_fp16", "yolov8", 640),
    _single("yolov8n_320_normalized", "yolov8", 320, normalized=True),
    _single("yolov5n", "yolov5", 640, photo_tolerance=1.0),  # Its own code does not round the padding.
    _single("yolox_nano_416", "yolox", 416),
    _single("yolov8n_pose_320", "yolov8", 320, normalized=True, class_count=1, keypoint_count=17),
    _single("yolov8n_seg_320_int8", "yolov8", 320, normalized=True, extra_count=32, **_INT8),
    _single("yolo26n_640_end2end", "rows", 640, normalized=True),
    _face("ssd_face_640x480", {"boxes": "boxes", "scores": "scores"}),
    _face("ssd_face_640x480_raw", _RAW_FACE, activation="softmax", variances=(0.1, 0.2)),
    Model("detr_r50", "detr_r50", Head("detr"), {"boxes": "pred_boxes", "scores": "logits"}),
)
BY_NAME = {model.name: model for model in MODELS}


@dataclass(frozen=True)
class Difference:
    """The (row, class) pairs that only one side keeps, for a reason that lies in the model's own code."""

    only_ours: tuple = ()
    only_stored: tuple = ()


# By file, setting and photo. ultralytics keeps classes apart by adding class * 7680 to float32
# coordinates, which moves an IoU across 0.7; the face detector adds 1e-5 to the union.
DIFFERENCES = {
    ("yolov8n_640", "eval", "bus"): Difference(((3073, 26),), ((3074, 26),)),
    ("yolov8n_320_normalized", "eval", "bus"): Difference((), ((446, 25),)),
    ("ssd_face_640x480", "eval", "group17"): Difference(((5001, 1), (8689, 1)), ((8371, 1), (4563, 1))),
}
# Each photo's candidates that lie wholly in the letterbox's padding. ultralytics clips them to no area.
IN_PADDING = {("yolov8n_640", "eval"): [2, 0, 2], ("yolov8n_320_normalized", "eval"): [5, 0]}
# Most of these scores tie, and the face detector's sort is not stable: only the ranked scores can agree.
UNSTABLE_TIES = ("ssd_face_640x480", "eval", "astronaut")


def check(postprocess, model, setting, *, in_photo=True):
    """Run `model` through a callable like `boxsieve.postprocess`, and compare with the stored detections."""
    sizes = model.image_sizes() if in_photo else None
    found = postprocess(model.inputs(), model.head, model.options(setting), image_sizes=sizes)
    check_detections(found, model, setting, in_photo=in_photo)
    return found


def check_detections(found, model, setting, *, in_photo=True):
    stored = load(model.file)
    in_padding = IN_PADDING.get((model.file, setting), 0) if in_photo else 0
    np.testing.assert_array_equal(
        host_array(found.valid_counts), stored[f"{setting}_candidates"] - in_padding
    )
    assert not host_array(found.invalid_counts).any()
    for image, photo in enumerate(stored["photos"].tolist()):
        ours = {name: host_array(value) for name, value in vars(found[image]).items() if np.ndim(value)}
        theirs = _stored_image(model, setting, image, in_photo)
        place = (model.file, setting, photo)
        if place == UNSTABLE_TIES:
            np.testing.assert_allclose(ours["scores"], theirs["scores"], rtol=0, atol=1e-7)
            continue
        if in_photo and (model.file, setting) in IN_PADDING:
            has_area = (theirs["boxes"][:, 2:] > theirs["boxes"][:, :2]).all(axis=1)
            theirs = {name: array[has_area] for name, array in theirs.items()}
        difference = DIFFERENCES.get(place, Difference())
        ours, theirs = _without(ours, difference.only_ours), _without(theirs, difference.only_stored)
        if model.head.layout == "detr":  # Its own code lists by query.
            ours = {name: array[np.argsort(ours["indices"])] for name, array in ours.items()}
        tolerance = model.photo_tolerance if in_photo else 1e-3 if model.head.input_size else 1e-6
        _compare(ours, theirs, model, tolerance, f"{model} {setting} {photo}")


def _stored_image(model, setting, image, in_photo):
    stored = load(model.file)
    ends = np.cumsum([0, *stored[f"{setting}_counts"]])
    keys = {"indices": "index", "classes": "classes", "scores": "scores", "extras": "extra"}
    keys |= {"boxes": "boxes", "keypoints": "keypoints"} if in_photo else {"boxes": "boxes_input"}
    theirs = {
        name: stored[f"{setting}_{key}"][ends[image] : ends[image + 1]]
        for name, key in keys.items()
        if f"{setting}_{key}" in stored
    }
    if in_photo:
        theirs["boxes"] = theirs["boxes"].clip(0, np.tile(stored["orig_hw"][image, ::-1], 2))
    elif model.head.input_size is None:
        theirs["boxes"] = theirs["boxes"] / np.tile(stored["resized_hw"][image, ::-1], 2)
    if model.head.keypoint_count:
        # The stored extras are in input pixels; ours stay as the model gave them.
        in_pixels = theirs.pop("extras").reshape(-1, model.head.keypoint_count, 3)
        theirs.setdefault("keypoints", in_pixels)
        theirs["extras"] = (in_pixels / [*model.head.input_size[::-1], 1]).reshape(len(in_pixels), -1)
    return theirs


def _without(detections, pairs):
    found = list(zip(detections["indices"].tolist(), detections["classes"].tolist(), strict=True))
    assert set(pairs) <= set(found), f"the known difference {pairs} is missing"
    return {
        name: np.delete(array, [found.index(pair) for pair in pairs], 0) for name, array in detections.items()
    }


def _compare(ours, theirs, model, pixels, label):
    for name in ("indices", "classes"):
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=f"{label}: {name}")
    uses_exp = model.head.activation is not None or model.head.layout == "detr"
    np.testing.assert_allclose(ours["scores"], theirs["scores"], rtol=2e-6 if uses_exp else 0, err_msg=label)
    for name, tolerance in (("boxes", pixels), ("keypoints", pixels), ("extras", 1e-6)):
        if name in theirs:
            np.testing.assert_allclose(
                ours[name], theirs[name], rtol=0, atol=tolerance, err_msg=f"{label}: {name}"
            )
