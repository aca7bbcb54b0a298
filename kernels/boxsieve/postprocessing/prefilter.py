"""Drops the rows that cannot matter, so that less of a tensor has to travel."""

from typing import Any, NamedTuple

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.heads.head import Head
from boxsieve.planning.options import Options
from boxsieve.postprocessing.request import prepare
from boxsieve.running.backends import cpu_program


class RowSubset(NamedTuple):
    rows: Array  # int32, ascending
    row_count: int  # of the whole


def prefilter(inputs: Any, head: Head, options: Options) -> tuple[dict[str, Array], RowSubset | None]:
    """The rows that are a candidate or invalid in any image. Running on them changes no answer.

    Maps are joined. Without a `RowSubset`, the inputs could not be cut and are whole.
    """
    request = prepare(inputs, head, options)
    plan, arrays = request.plan, request.inputs
    if not plan.row_axes and not plan.joined_inputs:
        return arrays, None
    program = cpu_program(plan)
    rows = program.list_rows(arrays)
    smaller = {name: arrays[name].take(rows, axis=axis) for name, axis in plan.row_axes.items()}
    if plan.joined_inputs:
        table = program.copy_rows(arrays, rows, sum(width for width, _ in plan.joined_inputs.values()))
        for name, (width, row_axis) in plan.joined_inputs.items():
            smaller[name], table = np.moveaxis(table[..., :width], 1, row_axis), table[..., width:]
    if head.mask_count and plan.prototypes is not None:
        smaller["protos"] = arrays["protos"]
    return smaller, RowSubset(rows, plan.row_count)
