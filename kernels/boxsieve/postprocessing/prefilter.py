"""Drops the rows that cannot matter, so that less of a tensor has to travel."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boxsieve.basics.arrays import Array, on_host
from boxsieve.heads.head import Head
from boxsieve.planning.options import Options
from boxsieve.postprocessing.request import RowSubset, prepare
from boxsieve.running.backends import cpu_kernels

# Below this the wire's cost is per message, not per byte.
_LEAST_BYTES = 128 * 1024


def prefilter(inputs: Any, head: Head, options: Options) -> tuple[dict[str, Array], RowSubset | None]:
    """The rows that are a candidate or invalid in any image. Running on them changes no answer.

    Maps are joined. Without a `RowSubset`, the inputs could not be cut and are whole.
    """
    request = prepare(inputs, head, options)
    plan, arrays = request.plan, request.inputs
    if not plan.row_axes and not plan.joined_inputs:
        return arrays, None
    bound, marks = plan.program_inputs(arrays), np.zeros(plan.row_count, np.bool_)
    cpu_kernels().ACTIVE.mark_rows(plan.program, bound, marks)
    rows = marks.nonzero()[0].astype(np.int32)
    smaller = {name: arrays[name].take(rows, axis=axis) for name, axis in plan.row_axes.items()}
    if plan.joined_inputs:
        table = np.empty(
            (plan.image_count, len(rows), sum(width for width, _ in plan.joined_inputs.values())), np.float32
        )
        cpu_kernels().ACTIVE.copy_rows(plan.program, bound, rows, len(rows), table)
        for name, (width, row_axis) in plan.joined_inputs.items():
            smaller[name], table = np.moveaxis(table[..., :width], 1, row_axis), table[..., width:]
    if head.mask_count and getattr(options, "masks", True):
        smaller["protos"] = arrays["protos"]
    return smaller, RowSubset(rows, plan.row_count)


def prefilter_pays(arrays: Mapping[str, Array]) -> bool:
    """Whether prefiltering costs less than sending everything. Prototypes travel whole in any case."""
    size = sum(array.nbytes for name, array in arrays.items() if name != "protos")
    return size >= _LEAST_BYTES and all(map(on_host, arrays.values()))
