"""Attaches each run of a model's channels to the job, as a strided view of the tensor that holds it."""

from collections.abc import Sequence

from boxsieve.basics.errors import InvalidInput
from boxsieve.heads import checking
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.grids import USUAL_STRIDES, Grid
from boxsieve.heads.matching import Match
from boxsieve.heads.storage import quantised
from boxsieve.heads.table import LAYOUTS
from boxsieve.planning.job import MAX_MAPS, Job, Map, View
from boxsieve.planning.plan import Draft, Tensor

# The view of a job that holds each run. Only maps hold "sizes".
_ROLES = {
    **dict.fromkeys(("box", "centre"), "boxes"),
    **dict.fromkeys(("scores", "score"), "scores"),
    **dict.fromkeys(("extras", "keypoints"), "extras"),
    "objectness": "objectness",
    "size": "sizes",
    "id": "ids",
    "count": "row_counts",
    "anchor": "anchors",
}


def _view(head: HeadFields, found: Match, run: str, row_axis: str) -> tuple[Tensor, View, int]:
    """A run's tensor, its view, and the offset of its first value."""
    tensor = quantised(head, found.tensor, found.spec.name)
    view = tensor.view(*map(found.position, ("B", row_axis, "K")))
    start, view.column_count = found.runs[run]
    offset = start * view.column_stride
    if run == "scores" and "background" in found.runs and head.activation == "softmax":
        if view.column_count > 1:
            raise InvalidInput(
                f"must be 1 for the layout {head.layout} under a softmax",
                field="class_count",
                cure="for more classes, use the layout dense with ${background_class=0}",
            )
        # Read backwards, so that the softmax has both columns and the face is still class 0.
        view.column_stride, view.column_count = -view.column_stride, 2
    return tensor, view, offset


def attach_rows(draft: Draft, head: HeadFields, tensors: Sequence[Tensor]) -> list[Match]:
    """For tensors that each hold every row."""
    job, matches = draft.job, checking.checked_matches(head, tensors)
    checking.check_extents(head, matches, "BNC1")
    for found in matches:
        if {"centre", "size"} & found.runs.keys():
            raise checking.refuse_shape(head, found.tensor, "[B, 2, h, w]")
        for run in found.runs.keys() & _ROLES.keys():
            draft.attach_view(_ROLES[run], *_view(head, found, run, "N"))
        if "angle" in found.runs:
            job.angle_offset = (found.runs["angle"].start - found.runs["box"].start) * found.stride("K")
        if found.size("C") > 1:
            job.box_class_stride = found.stride("C")
        if {"scores", "score"} & found.runs.keys():
            draft.set_extent(found.size("B"), found.size("N"), job.scores.column_count)
    # A prefilter cannot drop rows that are counted, or whose number would make the axes ambiguous.
    may_be_either = head.mask_count and matches[0].axes != matches[0].spec.axes[0]
    if all("N" in each.axes for each in matches) and not may_be_either:
        draft.row_axes = {each.tensor.name: each.axes.index("N") for each in matches}
    return matches


def attach_maps(draft: Draft, head: HeadFields, groups: dict[Grid, list[Tensor]]) -> list[Match]:
    """For each grid's tensors, among which some may still hold every row. Returns the first grid's."""
    job, by_grid = draft.job, [checking.checked_matches(head, group, grid) for grid, group in groups.items()]
    checking.check_extents(head, [each for matches in by_grid for each in matches], "B")
    holders = [{run: each for each in matches for run in each.runs if run in _ROLES} for matches in by_grid]
    widths = [{run: each.runs[run].width for run, each in holder.items()} for holder in holders]
    if any(each != widths[0] for each in widths) or len(groups) * len(widths[0]) > MAX_MAPS:
        raise InvalidInput(
            f"every stride must have the same channels, in {MAX_MAPS} maps at most, got {widths}"
        )
    for position, run in enumerate(widths[0]):
        first_map, first_row = position * len(groups), 0
        setattr(job, f"{_ROLES[run]}_maps", first_map)
        for index, (grid, holder) in enumerate(zip(groups, holders, strict=True), first_map):
            tensor, view, offset = _view(head, holder[run], run, "W")
            if holder[run].size("N") > grid.row_count:
                offset += first_row * holder[run].stride("N")
            draft.attach_map(index, tensor, _as_map(holder[run], view, grid, job.anchors_first), offset)
            first_row += grid.row_count
        if run != "size":
            draft.attach_view(_ROLES[run], tensor, view, offset)
    if "size" in widths[0]:
        job.boxes.column_count = 4
    else:
        job.sizes_maps = job.boxes_maps
    job.has_maps = True
    draft.set_extent(by_grid[0][0].size("B"), first_row, job.scores.column_count)
    # Joined rows tell neither their strides nor which column is a background.
    has_background = any("background" in each.runs for each in by_grid[0])
    if tuple(grid.stride for grid in groups) == (head.strides or USUAL_STRIDES) and not has_background:
        draft.joined_inputs = _joined_inputs(head, job)
    return by_grid[0]


def _as_map(found: Match, view: View, grid: Grid, anchors_first: int) -> Map:
    if "N" not in found.axes:
        anchor_stride = found.stride("A") if "A" in found.axes else found.channel_count * found.stride("K")
        return Map(view, found.stride("H"), anchor_stride)
    step = found.stride("N")
    view.row_stride = step if anchors_first else step * grid.anchor_count
    return Map(view, grid.width * view.row_stride, step * grid.height * grid.width if anchors_first else step)


def _joined_inputs(head: HeadFields, job: Job) -> dict[str, tuple[int, int]]:
    """What a prefilter sends in place of maps: each tensor's channels and its axis of rows."""
    layout = LAYOUTS[head.layout]
    widths = {role: getattr(job, role).column_count for role in ("boxes", "objectness", "scores", "extras")}
    if "coding" not in layout.fields:
        return {"output": (sum(widths.values()), layout.forms[0][0].axes[0].index("N"))}
    return {"keypoints" if role == "extras" else role: (width, 1) for role, width in widths.items() if width}
