"""The grids of cells that undecoded YOLO boxes are relative to, and the maps that hold them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.layout import Tensors, refuse_shape
from boxsieve.planning.job import MAX_STRIDES
from boxsieve.planning.plan import Draft, Tensor

USUAL_STRIDES = (8, 16, 32)


class Grid(NamedTuple):
    stride: int
    height: int
    width: int


class Map(NamedTuple):
    """A tensor, and its axes along which channels, lines and cells run."""

    tensor: Tensor
    channel_axis: int
    line_axis: int
    cell_axis: int

    @property
    def channel_count(self) -> int:
        return self.tensor.shape[self.channel_axis]

    @property
    def form(self) -> str:
        """Its shape for a message, with {} for the channels."""
        sizes = ["{}" if axis == self.channel_axis else size for axis, size in enumerate(self.tensor.shape)]
        return f"[{', '.join(map(str, ['B', *sizes[1:]]))}]"


def check_grid_head(head: HeadFields, decoded_layout: str, advice: str = "") -> None:
    if head.input_size is None:
        problem = f"a {head.layout} head has grids to rebuild"
        raise InvalidInput(problem, cure="that needs ${input_size=(height, width)}" + advice)
    if head.normalized or head.box_format not in (None, "cxcywh"):
        raise InvalidInput(
            f"a {head.layout} head holds grid offsets",
            cure="$normalized and $box_format do not apply; for an export that decodes its own boxes, use "
            f"the layout {decoded_layout}",
        )


def stated_grids(head: HeadFields, cells_along: Callable[[int, int], int]) -> list[Grid]:
    """`cells_along` takes a side of the input and a stride."""
    assert head.input_size is not None
    height, width = head.input_size
    strides = head.strides or USUAL_STRIDES
    return [Grid(stride, cells_along(height, stride), cells_along(width, stride)) for stride in strides]


def cells_covering(side: int, stride: int) -> int:
    return -(-side // stride)


def set_grids(draft: Draft, head: HeadFields, grids: Sequence[Grid], anchor_count: int = 1) -> None:
    cells = [grid.height * grid.width for grid in grids]
    if anchor_count * sum(cells) != draft.full_row_count or 0 in cells:
        raise InvalidInput(
            f"{head.input_size} with strides {tuple(grid.stride for grid in grids)} makes "
            f"{anchor_count * sum(cells)} rows, but inputs has {draft.full_row_count}",
            field="input_size",
            cure="set $input_size and $strides as the model was exported",
        )
    job = draft.job
    job.grid_count, job.anchors_per_cell = len(grids), anchor_count
    for at, grid in enumerate(grids):
        job.grid_strides[at], job.grid_columns[at], job.grid_cells[at] = grid.stride, grid.width, cells[at]


def is_joined(tensors: Tensors) -> bool:
    """Whether one tensor holds the rows of every stride."""
    return len(tensors) == 1 and len(next(iter(tensors.values())).shape) < 4


def as_map(head: HeadFields, tensor: Tensor) -> Map:
    if len(tensor.shape) != 4:
        raise refuse_shape(
            tensor, head, "[B, h, w, channels]" if head.channels_last else "[B, channels, h, w]"
        )
    return Map(tensor, 3, 1, 2) if head.channels_last else Map(tensor, 1, 2, 3)


def maps_by_grid(head: HeadFields, maps: Sequence[Map]) -> dict[Grid, list[Map]]:
    """Finest first."""
    found: dict[Grid, list[Map]] = {}
    for each in maps:
        if each.tensor.shape[0] != maps[0].tensor.shape[0]:
            raise refuse_shape(each.tensor, head, f"[{maps[0].tensor.shape[0]}, ...], as the first map has")
        found.setdefault(_grid_of(head, each), []).append(each)
    strides = sorted(grid.stride for grid in found)
    if len(found) > MAX_STRIDES or (head.strides and strides != sorted(head.strides)):
        wanted = f"the strides {head.strides}" if head.strides else f"at most {MAX_STRIDES} strides"
        raise InvalidInput(f"inputs must have maps for {wanted}, got them for {strides}")
    return dict(sorted(found.items()))


def _grid_of(head: HeadFields, each: Map) -> Grid:
    assert head.input_size is not None
    size = each.tensor.shape[each.line_axis], each.tensor.shape[each.cell_axis]
    for stride in head.strides or (1 << power for power in range(11)):
        if size == tuple(cells_covering(side, stride) for side in head.input_size):
            return Grid(stride, *size)
    raise InvalidInput(
        f"{head.input_size} has no stride that makes {size[0]} x {size[1]} cells, as the map "
        f"{list(each.tensor.shape)} has",
        field="input_size",
        cure="set $input_size, $strides and $channels_last as the model was exported",
    )


def attach_map(draft: Draft, at: int, role: str, each: Map, start: int, count: int) -> None:
    """As the "scores" or "boxes" of a grid. The job's own view of that role says how many there are."""
    axes = (0, each.cell_axis, each.channel_axis)
    draft.attach(role, each.tensor, axes, start, count)
    draft.attach_to_map(at, role, each.tensor, start, each.line_axis)
