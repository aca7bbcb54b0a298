"""Drops the rows that cannot matter, so that less of a tensor has to travel."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.arrays import Array, on_host
from boxsieve.heads.head import Head
from boxsieve.options import Options
from boxsieve.planning.job import Job, View
from boxsieve.planning.plan import Plan
from boxsieve.postprocessing.request import RowSubset, prepare

# Below this the wire's cost is per message, not per byte.
_LEAST_BYTES = 128 * 1024


def prefilter(
    arrays: Mapping[str, Array], head: Head, options: Options
) -> tuple[dict[str, Array], RowSubset]:
    """The rows that are a candidate or invalid in any image. Running on them changes no answer."""
    from boxsieve.cpu import kernels

    plan = prepare(arrays, head, options).plan
    marks = np.zeros(plan.row_count, np.bool_)
    kernels.ACTIVE.mark_rows(plan.program, plan.program_inputs(arrays), marks)
    rows = marks.nonzero()[0]
    smaller = {name: array.take(rows, axis=_row_axis(head, name)) for name, array in arrays.items()}
    return smaller, RowSubset(rows.astype(np.int32), plan.row_count)


def prefilter_pays(arrays: Mapping[str, Array], head: Head, options: Options) -> bool:
    """Whether prefiltering costs less than sending everything."""
    return all(map(on_host, arrays.values())) and sum(each.nbytes for each in arrays.values()) >= _LEAST_BYTES


def _row_axis(head: Head, name: str) -> int:
    return 2 if head.layout == "yolov8" else -2 if name == "anchors" else 1


def read_columns(plan: Plan, arrays: Mapping[str, Array], head: Head, role: str) -> NDArray[np.float32]:
    """One of the job's views as float32 [B, N, columns]."""
    view: View = getattr(plan.template, role)
    word = getattr(Job, role).offset // 8
    name, offset = next((name, offset) for bound, name, offset in plan.bindings if bound == word)
    array: Any = arrays[name].transpose(0, 2, 1) if head.layout == "yolov8" else arrays[name]
    start = offset // view.column_stride if offset else 0
    stored = array[..., start : start + view.column_count]
    values: NDArray[np.float32] = stored.astype(np.float32, copy=False)
    if stored.dtype.kind in "iu":
        return (values - np.float32(view.zero_point)) * np.float32(view.scale)
    return values
