"""`torch.onnx.export` of `boxsieve.torch`, with both exporters, against the library."""

from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import boxsieve
import boxsieve.torch
from boxsieve.results.fields import FIELDS
from tests.compare import assert_identical
from tests.embedding.models import session_of
from tests.real_tensors import BY_NAME

pytestmark = [pytest.mark.parametrize("dynamo", [True, False]), pytest.mark.filterwarnings("ignore")]
NAMES = [field.name for field in FIELDS]


def exported(forward, example, free_axes, dynamo, folder):
    """Its inputs are "a", "b" and so on, and `free_axes` names the open axes of each."""
    module = type("Module", (torch.nn.Module,), {"forward": forward})().eval()
    names = list("abc"[: len(example)])
    if dynamo:
        free = {"dynamic_shapes": [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in free_axes]}
    else:
        free = {"dynamic_axes": dict(zip(names, free_axes, strict=True))}
    tensors = tuple(map(torch.tensor, example))
    torch.onnx.export(
        module, tensors, folder / "model.onnx", input_names=names, dynamo=dynamo, verbose=False, **free
    )
    return onnx.load(folder / "model.onnx")


def test_postprocess_becomes_the_operator(dynamo, tmp_path):
    pose = BY_NAME["yolov8n_pose_320"]

    def forward(_, a, b):
        found = boxsieve.torch.postprocess(a * 1, pose.head, image_sizes=b, method="soft_linear")
        return *(getattr(found, name) for name in NAMES), found.scores[:, :1] + 1

    frames, sizes = pose.inputs(), np.int64(pose.image_sizes())
    session = session_of(exported(forward, (frames, sizes), ([0], [0]), dynamo, tmp_path))
    for images in ([0, 1], [1], [1, 0, 1]):
        *fields, used = session.run(None, {"a": frames[images], "b": sizes[images]})
        expected = boxsieve.postprocess(
            frames[images], pose.head, image_sizes=sizes[images], method="soft_linear"
        )
        assert_identical(SimpleNamespace(**dict(zip(NAMES, fields, strict=True))), expected)
        np.testing.assert_array_equal(used, expected.scores[:, :1] + 1)


def test_several_inputs_free_rows_and_fixed_photos(dynamo, tmp_path):
    detr = BY_NAME["detr_r50"]
    boxes, scores = detr.inputs().values()

    def forward(_, a, b):
        inputs = {"logits": a, "pred_boxes": b}
        return boxsieve.torch.postprocess(inputs, detr.head, image_sizes=detr.image_sizes()).boxes

    session = session_of(exported(forward, (scores, boxes), ([1], [1]), dynamo, tmp_path))
    (found,) = session.run(None, {"a": scores[:, :70], "b": boxes[:, :70]})
    expected = boxsieve.postprocess(
        [boxes[:, :70], scores[:, :70]], detr.head, image_sizes=detr.image_sizes()
    )
    np.testing.assert_array_equal(found, expected.boxes)


def awkward_boxes(count):
    """With ties, inside-out boxes, values that are not finite, and groups that no offset could keep apart."""
    random = np.random.default_rng(count)
    boxes, scores = (
        random.integers(0, 20, (count, 4)).astype("f4"),
        random.integers(-5, 10, count).astype("f4"),
    )
    boxes[:, 2:] += boxes[:, :2] - 2
    for array, values in ((boxes, [np.nan, np.inf]), (scores, [np.nan, -np.inf])):
        for value in values:
            array[random.random(array.shape) < 0.03] = value
    return boxes, scores, random.choice([-3, 0, 10**12], count)


def test_nms_becomes_standard_operators(dynamo, tmp_path):
    def forward(_, a, b, c):
        kept = boxsieve.torch.nms(a, b, 0.5)
        return kept, boxsieve.torch.batched_nms(a, b, c, 0.25), torch.ones(kept.shape[0])

    model = exported(forward, awkward_boxes(30), ([0], [0], [0]), dynamo, tmp_path)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for count in (300, 1, 0):
        boxes, scores, groups = awkward_boxes(count)
        kept, kept_by_group, ones = session.run(None, {"a": boxes, "b": scores, "c": groups})
        np.testing.assert_array_equal(kept, boxsieve.ops.nms(boxes, scores, 0.5), strict=True)
        np.testing.assert_array_equal(kept_by_group, boxsieve.ops.batched_nms(boxes, scores, groups, 0.25))
        assert len(ones) == len(kept)
