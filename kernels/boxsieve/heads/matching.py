"""Finds which input of a layout each tensor is, by its name, its shape and its place in the list."""

import re
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

from boxsieve.heads.fields import HeadFields
from boxsieve.heads.grids import Grid, map_axes
from boxsieve.heads.layout import Form, Input
from boxsieve.heads.runs import Run, locate
from boxsieve.heads.table import LAYOUTS
from boxsieve.planning.plan import Tensor


class Match(NamedTuple):
    """A tensor read as one input. Where its rank or its width does not fit, `axes` or `runs` is empty."""

    spec: Input
    tensor: Tensor
    axes: str
    runs: dict[str, Run]
    channel_count: int = 0  # of one row

    def position(self, axis: str) -> int | None:
        return self.axes.index(axis) if axis in self.axes else None

    def size(self, axis: str) -> int:
        return self.tensor.shape[self.axes.index(axis)] if axis in self.axes else 1

    def stride(self, axis: str) -> int:
        return self.tensor.strides[self.axes.index(axis)] if axis in self.axes else 0


def axis_orders(head: HeadFields, spec: Input) -> tuple[str, ...]:
    if head.channels_last and spec.axes == ("BKN",) and not LAYOUTS[head.layout].dense:
        # TFLite's segmentation exports have only their prototypes' channels last.
        return ("BKN", "BNK") if head.mask_count else ("BNK",)
    return spec.axes


def match(head: HeadFields, spec: Input, tensor: Tensor, grid: Grid | None = None) -> Match:
    is_map = grid is not None and len(tensor.shape) in (4, 5)
    readings = []
    for axes in (map_axes(head, tensor),) if is_map else axis_orders(head, spec):
        if len(axes) == len(tensor.shape):
            found = Match(spec, tensor, axes, {})
            anchor_count = grid.anchor_count if grid and is_map else 1
            width, left_over = divmod(found.size("K") * found.size("A"), anchor_count)
            fits = not left_over and ("A" not in axes or found.size("A") == anchor_count)
            readings.append(
                found._replace(runs=(fits and locate(head, spec, width)) or {}, channel_count=width)
            )
    return max(readings, key=lambda each: bool(each.runs), default=Match(spec, tensor, "", {}))


def _named_input(form: Form, tensor: Tensor) -> Input | None:
    """Of several that a name suggests, the one whose pattern comes last in it: bbox_ctrness is no box."""
    if own := [spec for spec in form if spec.name == tensor.name.partition(".")[0]]:
        return own[0]
    ends = {
        spec: found.end()
        for spec in form
        if spec.pattern and (found := re.search(spec.pattern, tensor.name[-80:]))
    }
    return max(ends, key=ends.__getitem__, default=None)


def _assignments(
    head: HeadFields, tensors: Sequence[Tensor], grid: Grid | None
) -> Iterator[tuple[bool, list[Match]]]:
    """Each way to take the tensors as a form, and whether it keeps their order."""
    forms = LAYOUTS[head.layout].forms
    every_input = tuple(dict.fromkeys(spec for form in forms for spec in form))
    named = [_named_input(every_input, each) if len(tensors) > 1 else None for each in tensors]
    for form in (form for form in forms if len(form) == len(tensors)):
        for specs in permutations(form):
            if all(map(_agrees, named, specs)):
                yield specs == form, [match(head, *pair, grid) for pair in zip(specs, tensors, strict=True)]


def _agrees(named: Input | None, spec: Input) -> bool:
    return named.name == spec.name if named else not spec.needs_name


def best_matches(head: HeadFields, tensors: Sequence[Tensor], grid: Grid | None = None) -> list[Match] | None:
    """The likeliest reading, which may have misfits. None if there is none, or no way to choose."""

    def misfits(matches: list[Match]) -> int:
        # No field could make a wider map a sum, so that is the worse misfit.
        return sum((not each.axes) + (not each.runs) * (1 + ("sum" in each.spec.runs)) for each in matches)

    found = sorted(_assignments(head, tensors, grid), key=lambda pair: (misfits(pair[1]), not pair[0]))
    is_ambiguous = len(found) > 1 and not misfits(found[1][1]) and not LAYOUTS[head.layout].is_ordered
    return found[0][1] if found and not is_ambiguous else None
