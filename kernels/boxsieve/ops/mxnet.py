"""MXNet's `nd.contrib.box_nms`."""

import math
from typing import Any

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array
from boxsieve.ops import arguments
from boxsieve.ops.call import OperatorCall, Place, operator
from boxsieve.ops.plans import PICKS, bind, row_views
from boxsieve.planning.job import NO_LIMIT, BoxFormat, CornerRule, LabelRule
from boxsieve.running.stages import Bound, Conversion, Stages, run_plan

_FORMATS = {"corner": BoxFormat.XYXY, "center": BoxFormat.CXCYWH}


@operator
def box_nms(
    data: Any,
    overlap_thresh: float = 0.5,
    valid_thresh: float = 0,
    topk: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: str = "corner",
    out_format: str = "corner",
    *,
    device: str | None = None,
) -> OperatorCall[Array]:
    """Greedy suppression of the rows of `data` [..., N, K], whose leading axes are the batch.

    Candidates score above `valid_thresh` and, if `id_index` is not negative, have an id other than
    `background_id`. One goes when its IoU with a better, kept row of the same id is above `overlap_thresh`;
    `force_suppress` ignores ids. A positive `topk` limits the rows that enter, and 0 returns a copy of
    `data`. The formats are "corner" and "center".

    Returns:
        An array like `data`: the kept rows, best first, then rows of -1.
    """
    rows = arguments.detection_rows("data", data)
    shape = rows.shape
    arguments.check_shape("data", shape[-2:], ("N", "K"))
    coord_start = arguments.column("coord_start", coord_start, rows, width=4)
    score_index = arguments.column("score_index", score_index, rows)
    id_index = arguments.column("id_index", id_index, rows, optional=True)
    views = row_views(coord_start, score_index, id_index)
    rules = {
        "iou_threshold": checks.number("overlap_thresh", overlap_thresh),
        "score_threshold": checks.number("valid_thresh", valid_thresh),
        "max_candidates": arguments.positive_or_none("topk", topk) or NO_LIMIT,
        "label_rule": LabelRule.TRUNCATED if id_index >= 0 else LabelRule.COLUMN,
        "has_background": id_index >= 0,
        "background": arguments.any_integer("background_id", background_id),
        "class_agnostic": checks.flag("force_suppress", force_suppress),
        "box_format": _FORMATS[checks.choice("in_format", in_format, _FORMATS)],
        "corner_rule": CornerRule.ZERO_AREA,
    }
    unconverted = checks.choice("out_format", out_format, _FORMATS) == in_format
    conversion = Conversion.NONE if unconverted else Conversion[f"TO_{out_format.upper()}"]

    def planned(place: Place) -> Bound:
        batch = place(rows).reshape(math.prod(shape[:-2]), *shape[-2:])
        return bind({"rows": batch}, (len(batch), shape[-2], 1), views, rules, PICKS, None, shape[-2])

    def compute(stages: Stages) -> Array:
        plan, inputs = planned(stages.place)
        picks = run_plan(stages, plan, inputs, deliver=False)["indices"]
        taken = stages.take_rows(inputs["rows"], picks, conversion, coord_start)
        return stages.deliver(taken).reshape(shape)

    if topk == 0:
        return OperatorCall((rows,), (data,), device, lambda _: rows.copy(), None, rows.nbytes)
    return OperatorCall((rows,), (data,), device, compute, planned, rows.nbytes)
