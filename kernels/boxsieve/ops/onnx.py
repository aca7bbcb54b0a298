"""ONNX's `NonMaxSuppression`."""

from typing import Any

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array
from boxsieve.ops import arguments
from boxsieve.ops.call import OperatorCall, Place, operator
from boxsieve.ops.plans import PICKS, bind
from boxsieve.planning.job import BoxFormat, CornerRule
from boxsieve.running.stages import Bound, Stages, run_plan

_VIEWS = ("boxes", "boxes", (0, 1, 2)), ("scores", "scores", (0, 1))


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
    rules: dict[str, Any] = {"images_per_box_set": max(class_count, 1)}
    rules["iou_threshold"] = checks.number("iou_threshold", arguments.scalar(iou_threshold), 0, 1)
    if score_threshold is not None:
        rules["score_threshold"] = checks.number("score_threshold", arguments.scalar(score_threshold))
    if checks.flag("center_point_box", center_point_box):
        rules["box_format"] = BoxFormat.CXCYWH
    else:
        rules["corner_rule"] = CornerRule.REORDERED

    def planned(place: Place) -> Bound:
        # Each image and class is an image of its own to the pipeline.
        passes = place(score_array).reshape(image_count * class_count, box_count)
        inputs = {"boxes": place(box_array), "scores": passes}
        extent = len(passes) if box_count else 0, box_count, 1
        return bind(inputs, extent, _VIEWS, rules, PICKS, min(max(limit, 0), box_count), None)

    def compute(stages: Stages) -> Array:
        kept = run_plan(stages, *planned(stages.place), deliver=False)
        return stages.deliver(stages.list_triples(kept["indices"], kept["counts"], class_count))

    return OperatorCall((box_array, score_array), (boxes, scores), device, compute, planned)
