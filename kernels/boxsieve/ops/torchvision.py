"""torchvision's `ops.nms` and `ops.batched_nms`."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array, is_float, is_torch_tensor, on_host
from boxsieve.ops import arguments
from boxsieve.ops.call import OperatorCall, Place, operator
from boxsieve.planning.job import LabelRule, NanRule
from boxsieve.planning.plan import Draft, Plan, Signature, Tensor, signature
from boxsieve.running.backends import cpu_program
from boxsieve.running.inputs import as_array
from boxsieve.running.stages import Bound, Stages

Strides = tuple[int, ...]
DType = np.dtype[Any]

_MOST_PICKED = 2**24  # Beyond this the size limits must be checked.


def nms(boxes: Any, scores: Any, iou_threshold: float, *, device: str | None = None) -> Any:
    """Return the int64 indices of the boxes that survive greedy suppression, best first.

    A box of `boxes` [N, 4] (x1, y1, x2, y2) goes when its IoU with a better, kept box is above
    `iou_threshold`. Equal `scores` [N] favour the lower index. Torch tensors give a torch tensor.
    """
    if device is None and type(boxes) is type(scores) is np.ndarray and type(iou_threshold) is float:
        picker = _picker(iou_threshold, boxes.strides, boxes.dtype, scores.strides, scores.dtype)
        if picker and boxes.shape == (len(scores), 4) and len(scores) <= _MOST_PICKED:
            return picker((boxes, scores))
    return _nms(boxes, scores, iou_threshold, device=device)


@operator
def _nms(boxes: Any, scores: Any, iou_threshold: float, *, device: str | None = None) -> OperatorCall[Any]:
    arrays = arguments.floats("boxes", boxes), arguments.floats("scores", scores)
    return _suppress(arrays, iou_threshold, device, (boxes, scores))


vars(nms).update(vars(_nms))


@lru_cache(maxsize=64)
def _picker(
    iou_threshold: float, box_strides: Strides, box_dtype: DType, score_strides: Strides, score_dtype: DType
) -> Callable[[tuple[Array, Array]], Array] | None:
    """For any number of host boxes. A hundred of them take less time than a call's usual checks and plan."""
    ranks = len(box_strides), len(score_strides)
    if ranks != (2, 1) or not (is_float(box_dtype) and is_float(score_dtype)):
        return None
    signatures = ((1, 4), box_strides, box_dtype), ((1,), score_strides, score_dtype)
    return cpu_program(_plan(checks.number("iou_threshold", iou_threshold), *signatures)).pick_rows


@operator
def batched_nms(
    boxes: Any, scores: Any, idxs: Any, iou_threshold: float, *, device: str | None = None
) -> OperatorCall[Any]:
    """As `nms`, but only boxes with equal `idxs` [N] suppress each other."""
    groups = as_array("idxs", idxs)
    if groups.dtype.kind not in "biu" and not is_float(groups.dtype):
        raise arguments.wrong_dtype("idxs", groups, "integers or floats", "int64")
    arrays = arguments.floats("boxes", boxes), arguments.floats("scores", scores), groups
    return _suppress(arrays, iou_threshold, device, (boxes, scores, idxs))


def _suppress(
    arrays: tuple[Array, ...], iou_threshold: float, device: str | None, originals: tuple[Any, ...]
) -> OperatorCall[Any]:
    iou_threshold = checks.number("iou_threshold", iou_threshold)

    def planned(place: Place) -> Bound:
        inputs = dict(zip(("boxes", "scores", "idxs"), map(place, arrays), strict=False))
        return _plan(iou_threshold, *map(signature, inputs.values())), inputs

    def compute(stages: Stages) -> Any:
        plan, inputs = planned(stages.place)
        kept = stages.deliver_results(stages.backend.compile(plan).run(stages, inputs)).kept_indices(stages)
        if originals[0] is arrays[0] or not is_torch_tensor(originals[0]):
            return kept
        torch = sys.modules["torch"]
        return torch.from_numpy(kept) if on_host(kept) else torch.from_dlpack(kept)

    return OperatorCall(arrays, originals, device, compute, planned)


@lru_cache(maxsize=1024)
def _plan(iou_threshold: float, boxes: Signature, scores: Signature, idxs: Signature | None = None) -> Plan:
    arguments.check_shape("boxes", boxes[0], ("N", 4))
    box_count = boxes[0][0]
    arguments.check_shape("scores", scores[0], (box_count,), "pass one score per box")
    draft = Draft()
    draft.set_extent(1, box_count, 1)
    draft.attach("boxes", Tensor("boxes", *boxes), (None, 0, 1))
    draft.attach("scores", Tensor("scores", *scores), (None, 0))
    if idxs is not None:
        arguments.check_shape("idxs", idxs[0], (box_count,), "pass one group per box")
        draft.attach("ids", Tensor("idxs", *idxs), (None, 0))
        draft.job.label_rule = LabelRule.EXACT
    draft.set_threshold("iou_threshold", iou_threshold)
    draft.job.nan_rule = NanRule.RANK_FIRST
    # Room for every box, so that the indices are gathered without first waiting for their count.
    return draft.finish((("counts", ()), ("wide_indices", ())), None, box_count)
