"""The saved form of a plan: its rules by name, and its views as steps along the axes of its inputs.

docs/embedding.md describes the form, and native/capi/program.cpp reads it. It is stored data: a later release
may add to it, but must open what this one wrote.
"""

import ctypes
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.planning.declarations import declared, members
from boxsieve.planning.job import HEADER, BoxFormat, Job, Map, View
from boxsieve.planning.plan import Plan

VERSION = 1

Saved = dict[str, Any]


def _number(value: float) -> float | str:
    """JSON has no NaN or infinity, so they are text."""
    return value if math.isfinite(value) else str(value)


def _numbers(values: Any) -> list[float | str]:
    return list(map(_number, np.ravel(values).tolist()))


def _rule(kind: str, value: Any) -> Any:
    if isinstance(value, ctypes.Array):
        return _numbers(value)
    if kind in ("int", "i64", "float"):
        return _number(value)
    return bool(value) if kind == "Flag" else declared(HEADER, kind)(value).name.lower()


# These follow from the views or from a call's shapes, or are set only by operators and merges.
_NOT_RULES = {"box_class_stride", "angle_offset", "label_rule", "grids", "grid_count", "results"}
_NOT_RULES |= {"image_count", "row_count", "capacity"}
_NOT_RULES |= {"images_per_box_set", "nan_rule", "corner_rule", "source_count", "total_weight"}
_RULES = {
    name: kind
    for kind, name, _ in members(HEADER, "Job")
    if kind != "View" and name not in _NOT_RULES and not name.endswith("maps")
}
"""The fields of a job that are saved as they are, with their types."""

_TABLES = ("score_thresholds", "iou_thresholds", "wanted_classes")
_MAP_ROLES = ("scores", "objectness", "boxes", "sizes", "extras")
_ROLES = (*_MAP_ROLES, "ids", "anchors", "row_counts")


class _Source(NamedTuple):
    """Where one plan finds a view, in bytes."""

    input: str
    view: View
    offsets: dict[str, int]
    strides: dict[str, int]


def saved_form(plans: Sequence[Plan], inputs: Mapping[str, Array], has_free_rows: bool) -> Saved:
    """`plans[axis]` is for inputs whose stride is one element along that axis, and 0 along the others.

    A plan is linear in its inputs' strides, so that one tells how far each view moves along that axis.
    """
    plan, job = plans[0], plans[0].template
    sources = {role: list(zip(*(_sources(each, role) for each in plans), strict=True)) for role in _ROLES}
    read = {by_axis[0].input: by_axis[0].view for listed in sources.values() for by_axis in listed}
    inputs = {name: each for name, each in inputs.items() if name in read}
    views = {
        role: [_view(by_axis, inputs) for by_axis in listed] for role, listed in sources.items() if listed
    }

    entries = [_input(name, each, read[name]) for name, each in inputs.items()]
    free = {"image": "images", "row": "rows"} if has_free_rows else {"image": "images"}
    for view in (view for listed in views.values() for view in listed):
        for step in free.keys() & view.keys():
            entries[view["input"]]["shape"][view[step][0]] = free[step]
    rows = {"rows": "rows" if has_free_rows else plan.row_count}
    return {
        "boxsieve_program": VERSION,
        "inputs": entries,
        "images": "images" if "image" in views["scores"][0] else 1,
        **({"grids": _grids(plan), "has_maps": bool(job.has_maps)} if job.grid_count else rows),
        "views": views,
        "rules": {name: _rule(kind, getattr(job, name)) for name, kind in _RULES.items()},
        "tables": {name: _numbers(plan.tables[name]) for name in _TABLES if name in plan.tables},
    }


def _sources(plan: Plan, role: str) -> list[_Source]:
    """One for each grid if the role is in maps, and otherwise one or none."""
    job = plan.template
    bound = {8 * word: (name, offset) for word, name, offset in plan.bindings}

    def source(place: int, view: View, **more: int) -> _Source:
        name, start = bound[place]
        offsets = {"start": start}
        strides = {"image": view.image_stride, "row": view.row_stride, "column": view.column_stride, **more}
        if role == "boxes":
            strides["class"] = job.box_class_stride
            offsets |= (
                {"angle_start": start + job.angle_offset} if job.box_format == BoxFormat.CXCYWHR else {}
            )
        return _Source(name, view, offsets, strides)

    if not (job.sizes_maps != job.boxes_maps if role == "sizes" else getattr(Job, role).offset in bound):
        return []
    if not job.has_maps or role not in _MAP_ROLES:
        return [source(getattr(Job, role).offset, getattr(job, role))]
    first = getattr(job, f"{role}_maps")
    return [
        source(
            Job.maps.offset + at * ctypes.sizeof(Map),
            each.view,
            line=each.line_stride,
            anchor=each.anchor_stride,
        )
        for at, each in enumerate(job.maps[first : first + job.grid_count], first)
    ]


def _view(by_axis: Sequence[_Source], inputs: Mapping[str, Array]) -> Saved:
    first = by_axis[0]
    rank, item_size = inputs[first.input].ndim, inputs[first.input].dtype.itemsize
    view: Saved = {"input": list(inputs).index(first.input), "columns": first.view.column_count}
    view |= {name: [each.offsets[name] // item_size for each in by_axis[:rank]] for name in first.offsets}
    for axis, each in enumerate(by_axis):
        view |= {name: [axis, stride // item_size] for name, stride in each.strides.items() if stride}
    return view


def _input(name: str, given: Array, view: View) -> Saved:
    scaling = {"scale": _number(view.scale), "zero_point": int(view.zero_point)}
    return {"name": name, "type": given.dtype.name, "shape": list(given.shape)} | (
        scaling if given.dtype.itemsize == 1 else {}
    )


def _grids(plan: Plan) -> list[Saved]:
    job, sizes = plan.template, plan.tables.get("anchor_sizes")
    return [
        {
            "lines": grid.cell_count // grid.column_count,
            "columns": grid.column_count,
            "anchors": grid.anchor_count,
            **{name: getattr(grid, name) for name in ("x_step", "y_step", "unit")},
            **({} if sizes is None else {"anchor_sizes": _numbers(sizes[at, : grid.anchor_count])}),
        }
        for at, grid in enumerate(job.grids[: job.grid_count])
    ]
