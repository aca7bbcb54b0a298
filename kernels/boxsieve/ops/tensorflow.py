"""TensorFlow's `image.combined_non_max_suppression` and `image.non_max_suppression_with_scores`."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array
from boxsieve.basics.errors import InvalidInput
from boxsieve.ops import arguments
from boxsieve.ops.call import OperatorCall, Place, operator
from boxsieve.planning.job import CornerRule, Method, NanRule
from boxsieve.planning.plan import Draft, Plan, Signature, Tensor, signature
from boxsieve.running.stages import Bound, Stages, run_plan

_COMBINED_OUTPUTS = (("boxes", (4,)), ("scores", ()), ("float_classes", ()), ("counts", ()))


class _Thresholds(NamedTuple):
    iou: float
    score: float


def _thresholds(iou_threshold: float, score_threshold: float) -> _Thresholds:
    return _Thresholds(
        checks.number("iou_threshold", iou_threshold, 0, 1), checks.number("score_threshold", score_threshold)
    )


def _draft(thresholds: _Thresholds) -> Draft:
    draft = Draft()
    draft.set_threshold("iou_threshold", thresholds.iou)
    draft.set_threshold("score_threshold", thresholds.score)
    draft.job.corner_rule, draft.job.nan_rule = CornerRule.REORDERED, NanRule.DROP_SCORE
    return draft


@operator
def combined_nms(
    boxes: Any,
    scores: Any,
    max_output_size_per_class: int,
    max_total_size: int,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    *,
    device: str | None = None,
) -> OperatorCall[tuple[Array, Array, Array, Array]]:
    """Greedy suppression for each class of `scores` [B, N, C], then each image's best T of all classes.

    `boxes` is [B, N, 1, 4], or [B, N, C, 4] with a box per class. T is `max_total_size`, or with
    `pad_per_class` at most `max_output_size_per_class * C`. `clip_boxes` clamps the answer to [0, 1].

    Returns:
        Boxes [B, T, 4], scores [B, T] and classes [B, T], all float32 and padded with 0; and the counts,
        int32 [B].
    """
    box_array, score_array = arguments.floats("boxes", boxes), arguments.floats("scores", scores)
    arguments.check_shape("scores", score_array.shape, ("B", "N", "C"))
    image_count, box_count, class_count = score_array.shape
    shared = "for boxes that all classes share, pass boxes[:, :, None]" if box_array.ndim == 3 else ""
    arguments.check_shape("boxes", box_array.shape, (image_count, box_count, "q", 4), shared)
    if box_array.shape[2] not in (1, class_count):
        raise InvalidInput(
            f"boxes must hold 1 box a row, or one for each of the {class_count} classes, got shape "
            f"{list(box_array.shape)}"
        )
    per_class = checks.integer("max_output_size_per_class", max_output_size_per_class, 1)
    total = checks.integer("max_total_size", max_total_size, 1)
    if checks.flag("pad_per_class", pad_per_class):
        total = min(total, per_class * class_count)
    rules = (
        _thresholds(iou_threshold, score_threshold),
        per_class,
        total,
        checks.flag("clip_boxes", clip_boxes),
    )

    def planned(place: Place) -> Bound:
        inputs = {"boxes": place(box_array), "scores": place(score_array)}
        return _combined_plan(*rules, *map(signature, inputs.values())), inputs

    def compute(stages: Stages) -> tuple[Array, Array, Array, Array]:
        kept = run_plan(stages, *planned(stages.place))
        return kept["boxes"], kept["scores"], kept["float_classes"], kept["counts"]

    return OperatorCall((box_array, score_array), (boxes, scores), device, compute, planned)


@lru_cache(maxsize=128)
def _combined_plan(
    thresholds: _Thresholds, per_class: int, total: int, clip: bool, boxes: Signature, scores: Signature
) -> Plan:
    draft, box_tensor = _draft(thresholds), Tensor("boxes", *boxes)
    draft.set_extent(*scores[0])
    draft.attach("boxes", box_tensor, (0, 1, 3))
    draft.attach("scores", Tensor("scores", *scores), (0, 1, 2))
    draft.job.box_class_stride = box_tensor.strides[2] if box_tensor.shape[2] > 1 else 0
    draft.job.multi_label, draft.job.max_per_class = True, per_class
    if clip:  # As if to a photo one pixel a side.
        draft.attach_table("photos", np.array([0, 1, 1], np.float32))
    return draft.finish(_COMBINED_OUTPUTS, total, total)


@operator
def soft_nms(
    boxes: Any,
    scores: Any,
    max_output_size: int,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    soft_nms_sigma: float = 0.0,
    *,
    device: str | None = None,
) -> OperatorCall[tuple[Array, Array]]:
    """Select up to `max_output_size` of `boxes` [N, 4] by `scores` [N].

    With `soft_nms_sigma` 0 this is greedy suppression. Otherwise `iou_threshold` has no effect: each selected
    box multiplies the other scores by exp(-0.5 * iou**2 / sigma), and those no longer above
    `score_threshold` go.

    Returns:
        The indices, int32 [kept], and each one's score when it was selected, float32 [kept].
    """
    box_array, score_array = arguments.floats("boxes", boxes), arguments.floats("scores", scores)
    arguments.check_shape("boxes", box_array.shape, ("N", 4))
    arguments.check_shape("scores", score_array.shape, box_array.shape[:1], "pass one score per box")
    limit = checks.integer("max_output_size", max_output_size, 0, checks.INT64_MAX)
    rules = (
        _thresholds(iou_threshold, score_threshold),
        limit,
        checks.number("soft_nms_sigma", soft_nms_sigma, 0),
    )

    def planned(place: Place) -> Bound:
        inputs = {"boxes": place(box_array), "scores": place(score_array)}
        return _soft_plan(*rules, *map(signature, inputs.values())), inputs

    def compute(stages: Stages) -> tuple[Array, Array]:
        kept = run_plan(stages, *planned(stages.place))
        return kept["indices"][0], kept["scores"][0]

    return OperatorCall((box_array, score_array), (boxes, scores), device, compute, planned)


@lru_cache(maxsize=128)
def _soft_plan(
    thresholds: _Thresholds, limit: int, sigma: float, boxes: Signature, scores: Signature
) -> Plan:
    draft = _draft(thresholds)
    draft.set_extent(1, boxes[0][0], 1)
    draft.attach("boxes", Tensor("boxes", *boxes), (None, 0, 1))
    draft.attach("scores", Tensor("scores", *scores), (None, 0))
    if sigma > 0:
        draft.job.method, draft.job.decay_rate = Method.SOFT_GAUSSIAN, -0.5 / sigma
    return draft.finish((("indices", ()), ("scores", ())), limit, None)
