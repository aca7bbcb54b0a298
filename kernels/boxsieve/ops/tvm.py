"""TVM's `topi.vision.get_valid_counts` and `non_max_suppression`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array
from boxsieve.ops import arguments
from boxsieve.ops.call import OperatorCall, Place, operator
from boxsieve.ops.plans import PICKS, bind, row_views
from boxsieve.planning.job import NO_LIMIT, CornerRule, LabelRule, Method
from boxsieve.planning.plan import as_float32
from boxsieve.running.stages import Bound, Stages, run_plan


@operator
def get_valid_counts(
    data: Any,
    score_threshold: float = 0,
    id_index: int = 0,
    score_index: int = 1,
    *,
    device: str | None = None,
) -> OperatorCall[tuple[Array, Array, Array]]:
    """Move each image's valid rows to the front, in their original order.

    A row of `data` [B, N, K] is valid if its score is above `score_threshold` and its id is at least 0.
    A negative `id_index` means that rows have no id.

    Returns:
        The counts, int32 [B]; the rows, [B, N, K]; and their original positions, int32 [B, N].
        Both are padded with -1.
    """
    rows = arguments.detection_rows("data", data)
    arguments.check_shape("data", rows.shape, ("B", "N", "K"))
    threshold = as_float32(checks.number("score_threshold", score_threshold))
    id_index = arguments.column("id_index", id_index, rows, optional=True)
    score_index = arguments.column("score_index", score_index, rows)

    def compute(stages: Stages) -> tuple[Array, Array, Array]:
        placed = stages.place(rows)
        counts, positions = stages.list_valid_rows(placed, threshold, score_index, id_index)
        taken = stages.take_rows(placed, positions)
        return stages.deliver(counts), stages.deliver(taken), stages.deliver(positions)

    return OperatorCall((rows,), (data,), device, compute, copied_bytes=rows.nbytes)


@operator
def non_max_suppression(
    data: Any,
    valid_count: Any,
    indices: Any,
    max_output_size: int = -1,
    iou_threshold: float = 0.5,
    force_suppress: bool = False,
    top_k: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = 0,
    return_indices: bool = True,
    invalid_to_bottom: bool = False,
    *,
    device: str | None = None,
) -> OperatorCall[Any]:
    """Greedy suppression of the first `valid_count[b]` rows of each image of `data` [B, N, K].

    A row goes when its IoU with a better, kept row of the same id is at least `iou_threshold`;
    `force_suppress` ignores ids. If positive, `top_k` limits the rows that enter and `max_output_size`
    those that are kept.

    Returns:
        With `return_indices`: `indices[b, row]` of the kept rows, best first, as int32 [B, N] padded with
        -1, and their counts, int32 [B, 1]. Otherwise [B, N, K], with each kept row at its rank and all others
        -1; `invalid_to_bottom` closes the gaps.
    """
    rows = arguments.detection_rows("data", data)
    arguments.check_shape("data", rows.shape, ("B", "N", "K"))
    counts, numbers = arguments.indices("valid_count", valid_count), arguments.indices("indices", indices)
    arguments.check_shape("valid_count", counts.shape, rows.shape[:1])
    arguments.check_shape("indices", numbers.shape, rows.shape[:2])
    arguments.check_counts_on_host("valid_count", counts, rows.shape[1])
    id_index = arguments.column("id_index", id_index, rows, optional=True)
    coord_start = arguments.column("coord_start", coord_start, rows, width=4)
    score_index = arguments.column("score_index", score_index, rows)
    id_index = -1 if checks.flag("force_suppress", force_suppress) else id_index
    threshold = np.float32(as_float32(checks.number("iou_threshold", iou_threshold)))
    rules = {
        # "At least t" is "above the float before t".
        "iou_threshold": float(np.nextafter(threshold, np.float32(0)) if threshold > 0 else threshold),
        "max_candidates": arguments.positive_or_none("top_k", top_k) or NO_LIMIT,
        "label_rule": LabelRule.EXACT if id_index >= 0 else LabelRule.COLUMN,
        "corner_rule": CornerRule.REORDERED,
    }
    limit = arguments.positive_or_none("max_output_size", max_output_size)
    views = (*row_views(coord_start, score_index, id_index), ("row_counts", "row_counts", (0, None)))
    return_indices = checks.flag("return_indices", return_indices)
    invalid_to_bottom = checks.flag("invalid_to_bottom", invalid_to_bottom)

    def bound(inputs: Mapping[str, Array], method: int = Method.GREEDY, limit: int | None = limit) -> Bound:
        read = views + (("row_numbers", "row_numbers", (0, 1)),) * ("row_numbers" in inputs)
        extent = len(rows), rows.shape[1], 1
        return bind(inputs, extent, read, rules | {"method": method}, PICKS, limit, rows.shape[1])

    def planned(place: Place) -> Bound:
        numbered = {"row_numbers": place(numbers)} if return_indices else {}
        return bound({"rows": place(rows), "row_counts": place(counts), **numbered})

    def compute(stages: Stages) -> Any:
        plan, inputs = planned(stages.place)
        if return_indices:
            kept = run_plan(stages, plan, inputs)
            return kept["indices"], kept["counts"].reshape(len(rows), 1)
        if invalid_to_bottom:
            picks = run_plan(stages, plan, inputs, deliver=False)["indices"]
            return stages.deliver(stages.take_rows(inputs["rows"], picks))
        # Once the rows are in rank order, a kept row's position is its rank.
        ranked = run_plan(stages, *bound(inputs, Method.NONE, None), deliver=False)
        inputs = {"rows": stages.take_rows(inputs["rows"], ranked["indices"]), "row_counts": ranked["counts"]}
        picks = stages.spread_picks(run_plan(stages, *bound(inputs), deliver=False)["indices"])
        return stages.deliver(stages.take_rows(inputs["rows"], picks))

    originals = (data, valid_count, indices)
    return OperatorCall((rows, counts, numbers), originals, device, compute, planned, rows.nbytes)
