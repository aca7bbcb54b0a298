"""torchvision's `nms` and `batched_nms`, as one custom operator."""

import torch
from torch import Tensor

from boxsieve import ops
from boxsieve.torch import exporting
from boxsieve.torch.calls import detached


@torch.library.custom_op("boxsieve::nms", mutates_args=())
def _nms(boxes: Tensor, scores: Tensor, idxs: Tensor | None, iou_threshold: float) -> Tensor:
    kept: Tensor = (
        ops.nms(boxes, scores, iou_threshold)
        if idxs is None
        else ops.batched_nms(boxes, scores, idxs, iou_threshold)
    )
    return kept.clone()  # Into torch's own memory, and no larger than it needs.


@_nms.register_fake
def _(boxes: Tensor, scores: Tensor, idxs: Tensor | None, iou_threshold: float) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


def _pick(boxes: Tensor, scores: Tensor, idxs: Tensor | None, iou_threshold: float) -> Tensor:
    pick = exporting.standard_nms if exporting.is_underway() else _nms
    kept: Tensor = pick(detached("boxes", boxes), detached("scores", scores), idxs, iou_threshold)
    return kept


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """As `boxsieve.ops.nms`. On a GPU it waits for its count, so it cannot be captured in a CUDA graph."""
    return _pick(boxes, scores, None, iou_threshold)


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """As `boxsieve.ops.batched_nms`."""
    return _pick(boxes, scores, detached("idxs", idxs), iou_threshold)
