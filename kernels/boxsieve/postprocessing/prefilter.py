"""Drops the rows that cannot matter, so that less of a tensor has to travel."""

from typing import NamedTuple

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.postprocessing.prepared import Arrays, PreparedCall
from boxsieve.running.backends import cpu_program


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
    rows, smaller, table = cpu_program(plan).cut_rows(arrays)
    for name, (width, row_axis) in plan.joined_inputs.items():
        smaller[name], table = np.moveaxis(table[..., :width], 1, row_axis), table[..., width:]
    if plan.prototypes is not None and call.head.mask_count:
        smaller["protos"] = arrays["protos"]
    return smaller, RowSubset(rows, plan.row_count)
