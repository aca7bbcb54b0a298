"""Drops, in NumPy, the rows that cannot matter, so that less of a tensor has to travel."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.arrays import Array, on_host
from boxsieve.heads.head import Head
from boxsieve.options import Options
from boxsieve.planning.job import Activation, Job, LabelRule, View
from boxsieve.planning.plan import Plan
from boxsieve.postprocessing.request import RowSubset, prepare

__all__ = ["RowSubset", "prefilter", "prefilter_pays", "read_columns"]

# Below this the wire's cost is per message, not per byte.
_LEAST_BYTES = 128 * 1024


def prefilter(
    arrays: Mapping[str, Array], head: Head, options: Options
) -> tuple[dict[str, Array], RowSubset]:
    """The rows that may be a candidate or invalid in any image. Running on them changes no answer."""
    plan = prepare(arrays, head, options).plan
    rows = np.flatnonzero(_may_matter(plan, arrays, head).any(axis=0)).astype(np.int32)
    smaller = {name: array.take(rows, axis=_row_axis(head, name)) for name, array in arrays.items()}
    return smaller, RowSubset(rows, plan.row_count)


def prefilter_pays(arrays: Mapping[str, Array], head: Head, options: Options) -> bool:
    """Whether prefiltering costs less than sending everything.

    NumPy is quick only at reducing float32 across whole rows of memory, as a yolov8 head lies.
    """
    output = arrays.get("output")
    return (
        head.layout == "yolov8"
        and head.activation != "softmax"
        and output is not None
        and on_host(output)
        and output.dtype == np.float32
        and output.nbytes >= _LEAST_BYTES
        and output.strides[-1] == output.itemsize
    )


def _row_axis(head: Head, name: str) -> int:
    return 2 if head.layout == "yolov8" else -2 if name == "anchors" else 1


def _may_matter(plan: Plan, arrays: Mapping[str, Array], head: Head) -> NDArray[np.bool_]:
    """Per image and row, by the same screen as the select stage."""
    job = plan.template
    if not plan.image_count * plan.row_count:
        return np.zeros((plan.image_count, plan.row_count), np.bool_)
    with np.errstate(invalid="ignore", over="ignore"):
        scores = read_columns(plan, arrays, head, "scores")
        if job.objectness.column_count and job.activation == Activation.NONE:
            scores = scores * read_columns(plan, arrays, head, "objectness")
        matters: NDArray[np.bool_] = ~(scores.max(axis=2) <= np.float32(job.screen))
        if job.objectness.column_count:
            matters |= np.isnan(read_columns(plan, arrays, head, "objectness")[..., 0])
        if job.label_rule == LabelRule.CLASS_ID:
            matters |= ~(read_columns(plan, arrays, head, "ids")[..., 0].astype(np.float64) < job.id_limit)
    return matters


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
