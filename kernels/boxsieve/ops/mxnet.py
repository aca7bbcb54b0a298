"""MXNet's `nd.contrib.box_nms`."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array
from boxsieve.ops import arguments
from boxsieve.ops.call import OperatorCall, Place, operator
from boxsieve.ops.rows import PICKS, Columns, draft_rows
from boxsieve.planning.job import BoxFormat, CornerRule, LabelRule
from boxsieve.planning.plan import Plan, Signature, signature
from boxsieve.running.stages import Bound, Conversion, Stages, run_plan

_FORMATS = ("corner", "center")


class _Rules(NamedTuple):
    columns: Columns
    overlap_thresh: float
    valid_thresh: float
    topk: int | None
    background_id: int
    force_suppress: bool
    in_format: str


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
    rules = _Rules(
        Columns(
            arguments.column("coord_start", coord_start, rows, width=4),
            arguments.column("score_index", score_index, rows),
            arguments.column("id_index", id_index, rows, optional=True),
        ),
        checks.number("overlap_thresh", overlap_thresh),
        checks.number("valid_thresh", valid_thresh),
        arguments.positive_or_none("topk", topk),
        arguments.any_integer("background_id", background_id),
        checks.flag("force_suppress", force_suppress),
        checks.choice("in_format", in_format, _FORMATS),
    )
    unconverted = checks.choice("out_format", out_format, _FORMATS) == in_format
    conversion = Conversion.NONE if unconverted else Conversion[f"TO_{out_format.upper()}"]

    def planned(place: Place) -> Bound:
        batch = place(rows).reshape(math.prod(shape[:-2]), *shape[-2:])
        return _plan(rules, signature(batch)), {"rows": batch}

    def compute(stages: Stages) -> Array:
        plan, inputs = planned(stages.place)
        picks = run_plan(stages, plan, inputs, deliver=False)["indices"]
        taken = stages.take_rows(inputs["rows"], picks, conversion, rules.columns.coord_start)
        return stages.deliver(taken).reshape(shape)

    if topk == 0:
        return OperatorCall((rows,), (data,), device, lambda _: rows.copy(), None, rows.nbytes)
    return OperatorCall((rows,), (data,), device, compute, planned, rows.nbytes)


@lru_cache(maxsize=128)
def _plan(rules: _Rules, rows: Signature) -> Plan:
    draft = draft_rows(rows, rules.columns, LabelRule.TRUNCATED, rules.topk)
    draft.set_threshold("score_threshold", rules.valid_thresh)
    draft.set_threshold("iou_threshold", rules.overlap_thresh)
    job = draft.job
    job.has_background, job.background = rules.columns.id_index >= 0, rules.background_id
    job.class_agnostic = rules.force_suppress
    job.box_format = BoxFormat.CXCYWH if rules.in_format == "center" else BoxFormat.XYXY
    job.corner_rule = CornerRule.ZERO_AREA
    return draft.finish(PICKS, None, rows[0][1])
