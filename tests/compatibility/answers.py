"""Digests of seeded calls and their answers. Run with a release on the path, it prints that release's."""

import hashlib
import json
from dataclasses import replace
from itertools import product

import numpy as np

import boxsieve
from tests import conformance, real_tensors, reference
from tests.library import problems, scenes
from tests.library.ops import test_properties as operator_arguments

_FIELDS = [
    "counts",
    "boxes",
    "scores",
    "classes",
    "indices",
    "extras",
    "keypoints",
    "valid_counts",
    "invalid_counts",
    "truncated",
]
_LAYOUTS = ("yolov8", "yolov5", "yolox", "boxes_scores", "anchors", "detr", "rows")


def _arrays(value):
    if isinstance(value, boxsieve.Detections):
        value = [getattr(value, name) for name in _FIELDS]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [array for item in value for array in _arrays(item)]
    return [value] if isinstance(value, np.ndarray) else []


def digest(value):
    state = hashlib.sha256()
    for array in _arrays(value):
        if array.dtype.kind == "f":  # Processors differ in the NaN that they make.
            array = np.where(np.isnan(array), array.dtype.type("nan"), array)
        state.update(f"{array.dtype} {array.shape}".encode() + array.tobytes())
    return state.hexdigest()[:12]


def _as_released(inputs, head, options, image_sizes):
    """The release kept boxes that lay wholly in the padding, and took every photo for letterboxed."""
    found = boxsieve.postprocess(inputs, head, options)
    head = replace(head, resize=head.resize or ("letterbox" if head.input_size else None))
    for image, size in zip(found, image_sizes or (), strict=False):
        with np.errstate(all="ignore"):
            reference.move_to_photo(vars(image), head, size)
    return found


def _heads():
    for layout, dtype in product(_LAYOUTS, problems.DTYPES):
        cases = [problems.random_problem(layout, seed, dtype) for seed in range(60)]
        answers = [_as_released(**vars(case)) for case in cases]
        yield f"{layout} {dtype}", [case.inputs for case in cases], answers


def _real_tensors():
    for model, setting in product(real_tensors.MODELS, ("deploy", "eval")):
        inputs, options = model.inputs(), model.options(setting)
        if (model.file, setting) in real_tensors.IN_PADDING:
            answer = _as_released(inputs, model.head, options, model.image_sizes())
        else:
            answer = boxsieve.postprocess(inputs, model.head, options, image_sizes=model.image_sizes())
        yield f"{model} {setting}", inputs, answer


def _operators():
    for name, size in product(conformance.OPERATORS, (3, 40, 300, 2500)):
        make = getattr(operator_arguments, name)
        calls = [make(np.random.default_rng([size, seed]), size) for seed in range(40 if size < 500 else 8)]
        yield f"{name} {size}", calls, [getattr(boxsieve.ops, name)(**call) for call in calls]


def _large_scenes():
    for scene in scenes.LARGE_SCENES:
        boxes, scores = scenes.large_scene(scene, 6000)
        rows = scenes.as_rows(boxes, scores, np.arange(len(boxes)) % 2)
        answers = [boxsieve.ops.nms(boxes, scores, threshold) for threshold in (0.0, 0.3, 0.7)]
        for overlap in ("ios", "diou"):
            answers.append(boxsieve.postprocess(rows, "rows", overlap=overlap, max_detections=None))
        every = boxsieve.postprocess(rows, "rows", method="none", max_detections=None)
        for method, overlap in product(("greedy", "enclose", "fuse"), ("iou", "ios")):
            rules = {"method": method, "overlap": overlap, "threshold": 0.3, "bounded_scores": False}
            answers.append(
                boxsieve.merge([every, every], offsets=[(0, 0), (1, 2)], weights=[1, 0.7], **rules)
            )
        yield scene.__name__, rows, answers


def digests():
    """For each group of calls, that of its inputs and that of its answers."""
    groups = (_heads(), _real_tensors(), _operators(), _large_scenes())
    return {name: f"{digest(given)} {digest(answers)}" for group in groups for name, given, answers in group}


if __name__ == "__main__":
    print(json.dumps(digests(), indent=0))
