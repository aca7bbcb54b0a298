"""TensorFlow's `image.combined_non_max_suppression` and `image.non_max_suppression_with_scores`."""

import math
from typing import Any

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array
from boxsieve.basics.errors import InvalidInput
from boxsieve.ops import arguments
from boxsieve.ops.call import OperatorCall, Place, operator
from boxsieve.ops.plans import bind
from boxsieve.planning.job import CornerRule, Method, NanRule
from boxsieve.running.stages import Bound, Stages, run_plan

_COMBINED_OUTPUTS = (("boxes", (4,)), ("scores", ()), ("float_classes", ()), ("counts", ()))
_COMBINED_VIEWS = ("boxes", "boxes", (0, 1, 3)), ("scores", "scores", (0, 1, 2))
_SOFT_OUTPUTS = (("indices", ()), ("scores", ()))
_SOFT_VIEWS = ("boxes", "boxes", (None, 0, 1)), ("scores", "scores", (None, 0))


def _rules(iou_threshold: float, score_threshold: float) -> dict[str, Any]:
    return {
        "iou_threshold": checks.number("iou_threshold", iou_threshold, 0, 1),
        "score_threshold": checks.number("score_threshold", score_threshold),
        "corner_rule": CornerRule.REORDERED,
        "nan_rule": NanRule.DROP_SCORE,
    }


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
    rules = _rules(iou_threshold, score_threshold)
    rules |= {"multi_label": True, "max_per_class": per_class, "clips": checks.flag("clip_boxes", clip_boxes)}

    def planned(place: Place) -> Bound:
        inputs = {"boxes": place(box_array), "scores": place(score_array)}
        rules["box_class_stride"] = inputs["boxes"].strides[2] if box_array.shape[2] > 1 else 0
        return bind(inputs, score_array.shape, _COMBINED_VIEWS, rules, _COMBINED_OUTPUTS, total, total)

    def compute(stages: Stages) -> tuple[Array, Array, Array, Array]:
        kept = run_plan(stages, *planned(stages.place))
        return kept["boxes"], kept["scores"], kept["float_classes"], kept["counts"]

    return OperatorCall((box_array, score_array), (boxes, scores), device, compute, planned)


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
    rules = _rules(iou_threshold, score_threshold)
    if sigma := checks.number("soft_nms_sigma", soft_nms_sigma, 0):
        rules |= {"method": Method.SOFT_GAUSSIAN, "decay_rate": -0.5 / sigma}

    def planned(place: Place) -> Bound:
        inputs = {"boxes": place(box_array), "scores": place(score_array)}
        return bind(inputs, (1, len(box_array), 1), _SOFT_VIEWS, rules, _SOFT_OUTPUTS, limit, None)

    def compute(stages: Stages) -> tuple[Array, Array]:
        kept = run_plan(stages, *planned(stages.place))
        return kept["indices"][0], kept["scores"][0]

    return OperatorCall((box_array, score_array), (boxes, scores), device, compute, planned)
