"""The grids of cells that a dense head's boxes are relative to, and which tensors belong to each."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from boxsieve.basics import checks
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.layout import cells_covering
from boxsieve.heads.table import LAYOUTS
from boxsieve.planning.job import MAX_STRIDES
from boxsieve.planning.plan import Tensor

USUAL_STRIDES = (8, 16, 32)


class Grid(NamedTuple):
    stride: int
    height: int
    width: int
    anchor_count: int

    @property
    def row_count(self) -> int:
        return self.height * self.width * self.anchor_count


def map_axes(head: HeadFields, tensor: Tensor) -> str:
    """A is for anchors. Where it is missing, K holds each anchor's channels in turn."""
    return "BAHWK" if len(tensor.shape) == 5 else "BHWK" if head.channels_last else "BKHW"


def _map_size(head: HeadFields, tensor: Tensor) -> tuple[int, ...]:
    return tuple(tensor.shape[map_axes(head, tensor).index(axis)] for axis in "HW")


def list_grids(head: HeadFields, tensors: Sequence[Tensor] = ()) -> list[Grid]:
    """Where the head has no strides, they are those of the maps among `tensors`."""
    assert head.input_size is not None
    dense, maps = LAYOUTS[head.layout].dense, [each for each in tensors if len(each.shape) in (4, 5)]
    cell_count = dense.cell_count if dense else cells_covering
    strides = head.strides or {_stride_of(head, each) for each in maps} or USUAL_STRIDES
    strides = sorted(strides) if maps else list(strides)
    if len(strides) > MAX_STRIDES:
        raise InvalidInput(f"inputs must have maps for at most {MAX_STRIDES} strides, got them for {strides}")
    name = "anchor_sizes" if head.anchor_sizes else "anchors_per_cell"
    counts = [len(pairs) for pairs in head.anchor_sizes or ()] or head.anchors_per_cell or 1
    counts = [counts] * len(strides) if isinstance(counts, int) else counts
    if len(counts) != len(strides):
        rule = f"{'pairs' if head.anchor_sizes else 'a number'} for each of the {len(strides)} strides"
        raise checks.refuse(name, rule, getattr(head, name), "or set $strides as the model was exported")
    height, width = head.input_size
    return [
        Grid(stride, cell_count(height, stride), cell_count(width, stride), count)
        for stride, count in zip(strides, counts, strict=True)
    ]


def _stride_of(head: HeadFields, tensor: Tensor) -> int:
    for stride in (1 << power for power in range(11)):
        if _map_size(head, tensor) == tuple(cells_covering(side, stride) for side in head.input_size or ()):
            return stride
    raise _fits_no_grid(head, tensor)


def _fits_no_grid(head: HeadFields, tensor: Tensor) -> InvalidInput:
    is_map = len(tensor.shape) > 3
    size = "{} x {} cells".format(*_map_size(head, tensor)) if is_map else f"{tensor.shape[-2]} rows"
    among = f" among {head.strides}" if head.strides else ""
    cure = (
        "or ${channels_last=True} if the maps are [B, h, w, K]"
        if is_map
        else "and pass rows as [B, n, K] and maps as [B, K, h, w]"
    )
    return InvalidInput(
        f"{head.input_size} has no stride{among} that makes {size}, as the tensor {list(tensor.shape)} has",
        field="input_size",
        cure=f"set $input_size, $strides and any anchors to the model's, {cure}",
    )


def group_by_grid(
    head: HeadFields, grids: Sequence[Grid], tensors: Sequence[Tensor]
) -> dict[Grid, list[Tensor]] | None:
    """Each grid's tensors, in the order given. None if every tensor holds the rows of all grids."""
    row_count = sum(grid.row_count for grid in grids)
    is_joined = [
        len(each.shape) not in (4, 5) and (len(tensors) == 1 or each.shape[-2:-1] in ((row_count,), ()))
        for each in tensors
    ]
    if all(is_joined):
        return None
    groups: list[list[Tensor]] = [[] for _ in grids]
    seen: Counter[tuple[int, ...]] = Counter()
    for tensor, joined in zip(tensors, is_joined, strict=True):
        fitting = [
            group for group, grid in zip(groups, grids, strict=True) if joined or _fits(head, tensor, grid)
        ]
        if not fitting:
            raise _fits_no_grid(head, tensor)
        # The coarsest grids of a small input are alike, and take their tensors in turn.
        for group in fitting if joined else [fitting[seen[tensor.shape] % len(fitting)]]:
            group.append(tensor)
        seen[tensor.shape] += 1
    if not all(groups):
        found = [grid.stride for grid, group in zip(grids, groups, strict=True) if group]
        raise InvalidInput(
            f"inputs must have maps for the strides {head.strides}, got them for {found}",
            cure="pass every output, or set $strides",
        )
    if len(set(grids)) < len(grids):
        raise checks.refuse("strides", "all different", head.strides)
    return dict(zip(grids, groups, strict=True))


def _fits(head: HeadFields, tensor: Tensor, grid: Grid) -> bool:
    if len(tensor.shape) > 3:
        return _map_size(head, tensor) == (grid.height, grid.width)
    return tensor.shape[-2] == grid.row_count
