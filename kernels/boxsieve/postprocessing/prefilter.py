"""Drops the rows that cannot matter, so that less of a tensor has to travel."""

from collections.abc import Mapping

import numpy as np

from boxsieve.basics.arrays import Array, on_host
from boxsieve.heads.grids import USUAL_STRIDES
from boxsieve.heads.head import Head
from boxsieve.heads.layouts import LAYOUTS
from boxsieve.planning.options import Options
from boxsieve.postprocessing.request import RowSubset, prepare
from boxsieve.running.backends import cpu_kernels

# Below this the wire's cost is per message, not per byte.
_LEAST_BYTES = 128 * 1024


def prefilter(
    arrays: Mapping[str, Array], head: Head, options: Options
) -> tuple[dict[str, Array], RowSubset | None]:
    """The rows that are a candidate or invalid in any image. Running on them changes no answer.

    Maps become one tensor, unless the head could not then tell their strides.
    """
    if head.mask_count and head.input_size is None:  # Only its photos give it a size to plan by.
        return dict(arrays), None
    plan, layout = prepare(arrays, head, options).plan, LAYOUTS[head.layout]
    job, inputs = plan.template, plan.program_inputs(arrays)
    if job.has_maps and tuple(job.grid_strides[: job.grid_count]) != (head.strides or USUAL_STRIDES):
        return dict(arrays), None
    marks = np.zeros(plan.row_count, np.bool_)
    cpu_kernels().ACTIVE.mark_rows(plan.program, inputs, marks)
    rows = marks.nonzero()[0].astype(np.int32)
    smaller = {"protos": arrays["protos"]} if head.mask_count else {}
    if job.has_maps:
        width = sum(view.column_count for view in (job.boxes, job.objectness, job.scores, job.extras))
        table = np.empty((plan.image_count, len(rows), width), np.float32)
        cpu_kernels().ACTIVE.copy_rows(plan.program, inputs, rows, len(rows), table)
        smaller["output"] = np.moveaxis(table, 1, layout.row_axes["output"])
    else:
        axes = {**layout.row_axes, **layout.optional_inputs}
        smaller |= {name: arrays[name].take(rows, axis=axis) for name, axis in axes.items() if name in arrays}
    return smaller, RowSubset(rows, plan.row_count)


def prefilter_pays(arrays: Mapping[str, Array]) -> bool:
    """Whether prefiltering costs less than sending everything. Prototypes travel whole in any case."""
    size = sum(array.nbytes for name, array in arrays.items() if name != "protos")
    return size >= _LEAST_BYTES and all(map(on_host, arrays.values()))
