"""Drops the rows that cannot matter, so that less of a tensor has to travel."""

from typing import NamedTuple

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.postprocessing.prepared import Arrays, PreparedCall
from boxsieve.running.backends import cpu_program

_COUNT_BITS = 4


class RowSubset(NamedTuple):
    rows: Array  # int32, ascending
    row_count: int  # of the whole


def prefilter(call: PreparedCall, arrays: Arrays) -> tuple[Arrays, RowSubset | None]:
    """The rows that are a candidate or invalid in any image, and a few more. They give the same answer.

    Maps are joined. Without a `RowSubset`, the inputs could not be cut and are whole.
    """
    plan = call.plan
    if not plan.row_axes and not plan.joined_inputs:
        return arrays, None
    program = cpu_program(plan)
    rows = _rounded_up(program.mark_rows(arrays))
    smaller = {name: arrays[name].take(rows, axis=axis) for name, axis in plan.row_axes.items()}
    if plan.joined_inputs:
        table = program.copy_rows(arrays, rows, sum(width for width, _ in plan.joined_inputs.values()))
        for name, (width, row_axis) in plan.joined_inputs.items():
            smaller[name], table = np.moveaxis(table[..., :width], 1, row_axis), table[..., width:]
    if call.head.mask_count and plan.prototypes is not None:
        smaller["protos"] = arrays["protos"]
    return smaller, RowSubset(rows, plan.row_count)


def _rounded_up(marks: Array) -> Array:
    """The marked rows, and up to an eighth more, so that their count has few significant bits.

    Nearly every frame has another count, and planning for one takes far longer than the spare rows do.
    """
    count = int(np.count_nonzero(marks))
    if spare := -count % (1 << max(count.bit_length() - _COUNT_BITS, 0)):
        marks[(~marks[: count + spare]).nonzero()[0][:spare]] = True
    return marks.nonzero()[0].astype(np.int32)
