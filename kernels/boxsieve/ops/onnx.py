"""ONNX's `NonMaxSuppression`."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array
from boxsieve.ops import arguments
from boxsieve.ops.call import OperatorCall, Place, operator
from boxsieve.ops.rows import PICKS
from boxsieve.planning.job import BoxFormat, CornerRule
from boxsieve.planning.plan import Draft, Plan, Signature, Tensor, signature
from boxsieve.running.stages import Bound, Stages, run_plan


class _Rules(NamedTuple):
    limit: int
    iou_threshold: float
    score_threshold: float  # NaN: none
    centered: bool
    class_count: int


@operator
def onnx_nms(
    boxes: Any,
    scores: Any,
    max_output_boxes_per_class: int = 0,
    iou_threshold: float = 0.0,
    score_threshold: float | None = None,
    center_point_box: int = 0,
    *,
    device: str | None = None,
) -> OperatorCall[Array]:
    """Greedy suppression for each image and class of `scores` [B, C, N], over `boxes` [B, N, 4].

    Each pass stops after `max_output_boxes_per_class` boxes, so the default of 0 selects nothing. Boxes are
    two opposite corners, or centre and size with `center_point_box=1`.

    Returns:
        int64 [kept, 3]: rows of image, class and box, ordered by image, class and falling score.
    """
    box_array, score_array = arguments.floats("boxes", boxes), arguments.floats("scores", scores)
    arguments.check_shape("boxes", box_array.shape, ("B", "N", 4))
    image_count, box_count, _ = box_array.shape
    arguments.check_shape("scores", score_array.shape, (image_count, "C", box_count))
    class_count = score_array.shape[1]
    limit = arguments.any_integer("max_output_boxes_per_class", arguments.scalar(max_output_boxes_per_class))
    rules = _Rules(
        min(max(limit, 0), box_count),
        checks.number("iou_threshold", arguments.scalar(iou_threshold), 0, 1),
        math.nan
        if score_threshold is None
        else checks.number("score_threshold", arguments.scalar(score_threshold)),
        checks.flag("center_point_box", center_point_box),
        class_count,
    )

    def planned(place: Place) -> Bound:
        # Each image and class is an image of its own to the pipeline.
        passes = place(score_array).reshape(image_count * class_count, box_count)
        inputs = {"boxes": place(box_array), "scores": passes}
        return _plan(rules, *map(signature, inputs.values())), inputs

    def compute(stages: Stages) -> Array:
        kept = run_plan(stages, *planned(stages.place), deliver=False)
        return stages.deliver(stages.list_triples(kept["indices"], kept["counts"], class_count))

    return OperatorCall((box_array, score_array), (boxes, scores), device, compute, planned)


@lru_cache(maxsize=128)
def _plan(rules: _Rules, boxes: Signature, scores: Signature) -> Plan:
    draft = Draft()
    pass_count, box_count = scores[0]
    draft.set_extent(pass_count if box_count else 0, box_count, 1)
    draft.attach("boxes", Tensor("boxes", *boxes), (0, 1, 2))
    draft.attach("scores", Tensor("scores", *scores), (0, 1))
    draft.set_threshold("score_threshold", rules.score_threshold)
    draft.set_threshold("iou_threshold", rules.iou_threshold)
    job = draft.job
    job.images_per_box_set = max(rules.class_count, 1)
    if rules.centered:
        job.box_format = BoxFormat.CXCYWH
    else:
        job.corner_rule = CornerRule.REORDERED
    return draft.finish(PICKS, rules.limit, None)
