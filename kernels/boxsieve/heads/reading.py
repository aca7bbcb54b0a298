"""The one reader: turns a head and its tensors' shapes into the views and rules of a job."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from boxsieve.basics.errors import InvalidInput
from boxsieve.heads import checking
from boxsieve.heads.fields import HeadFields, is_rotated
from boxsieve.heads.grids import USUAL_STRIDES, Grid, group_by_grid, list_grids
from boxsieve.heads.layout import Dense
from boxsieve.heads.masks import read_masks
from boxsieve.heads.matching import Match
from boxsieve.heads.naming import mask_input
from boxsieve.heads.storage import quantised
from boxsieve.heads.table import LAYOUTS, with_defaults
from boxsieve.planning.job import (
    MAX_MAPS,
    Activation,
    BoxFormat,
    Coding,
    Job,
    LabelRule,
    Map,
    ScoreKind,
    View,
)
from boxsieve.planning.plan import Draft, Signature, Tensor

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

# A box that ends within this many pixels of the corner is in fractions, unless the input is tiny itself.
_LEAST_PIXELS, _LEAST_INPUT_SIDE = 3, 32
_MOST_INPUTS_ACROSS, _MOST_INPUTS_ACROSS_DENSE = 8, 64  # A box may reach past the input's edge.
_LEAST_SCORES_TO_JUDGE = 3


def read_head(draft: Draft, given: HeadFields, signatures: Mapping[str, Signature], has_photos: bool) -> None:
    head, layout, job = with_defaults(given), LAYOUTS[given.layout], draft.job
    masks = mask_input(head)
    tensors = [Tensor(name, *each) for name, each in signatures.items() if name != masks]
    grids = list_grids(head, tensors) if layout.dense else []
    groups = group_by_grid(head, grids, tensors) if grids and not draft.is_subset else None
    matches = _read_maps(draft, head, grids, groups) if groups else _read_rows(draft, head, tensors)
    runs = {name: run for each in matches for name, run in each.runs.items()}

    _read_boxes(job, head, "cxcywh" if "anchor" in runs and given.box_format is None else head.box_format)
    if "keypoints" in runs:
        job.keypoint_dims = runs["keypoints"].width // head.keypoint_count if head.keypoint_count else 2
        job.keypoint_count = runs["keypoints"].width // job.keypoint_dims
    elif "extras" in runs:
        job.keypoint_count, job.keypoint_dims = head.keypoint_count, head.keypoint_dims
    elif given.keypoint_count:
        raise InvalidInput(
            "is set, but inputs has no keypoints", field="keypoint_count", cure="pass them too"
        )
    if layout.dense:
        checking.check_grid_rows(head, grids, [sum(grid.row_count for grid in grids)], draft.full_row_count)
        _read_grids(draft, head, layout.dense, grids)
    elif head.strides:
        grids = list_grids(head)
        counts = [rows * sum(grid.row_count for grid in grids) for rows in layout.rows_per_cell]
        checking.check_grid_rows(head, grids, counts, draft.full_row_count)
    else:
        _check_anchors(head, "anchor" in runs)
    if masks and masks in signatures:
        read_masks(draft, head, masks, signatures)
    is_quantised = any(dtype.kind in "iu" for _, _, dtype in signatures.values())
    if head.scale is not None and not is_quantised and not draft.is_subset:  # The prefilter dequantises maps.
        problem = "the head has a scale, but no input is int8 or uint8"
        raise InvalidInput(problem, cure="leave $scale and $zero_point unset")
    _read_classes(job, head, has_ids="id" in runs)
    _expect_values(draft, head, needs_pixels=has_photos or masks in signatures)


def _view(head: HeadFields, found: Match, run: str, row_axis: str) -> tuple[Tensor, View, int]:
    """A run's tensor, its view, and the offset of its first value."""
    tensor = quantised(head, found.tensor, found.spec.name)
    view = tensor.view(
        *(found.axes.index(axis) if axis in found.axes else None for axis in ("B", row_axis, "K"))
    )
    start, view.column_count = found.runs[run]
    offset = start * view.column_stride
    if run == "scores" and "background" in found.runs and head.activation == "softmax":
        # Read backwards, so that the softmax has both columns and the face is still class 0.
        view.column_stride, view.column_count = -view.column_stride, 2
    return tensor, view, offset


def _read_rows(draft: Draft, head: HeadFields, tensors: Sequence[Tensor]) -> list[Match]:
    """Tensors that hold every row."""
    matches = checking.checked_matches(head, tensors)
    checking.check_extents(head, matches, "BNC1")
    for found in matches:
        for run in found.runs.keys() & _ROLES.keys():
            if run in ("centre", "size"):
                raise checking.refuse_shape(head, found.tensor, "[B, 2, h, w]")
            draft.attach_view(_ROLES[run], *_view(head, found, run, "N"))
        if "angle" in found.runs:
            draft.job.angle_offset = (found.runs["angle"].start - found.runs["box"].start) * found.stride("K")
        if found.size("C") > 1:
            draft.job.box_class_stride = found.stride("C")
        if {"scores", "score"} & found.runs.keys():
            draft.set_extent(found.size("B"), found.size("N"), draft.job.scores.column_count)
    # The prefilter can drop rows unless they are counted, or their number would make the axes ambiguous.
    if all("N" in each.axes for each in matches) and not (
        head.mask_count and matches[0].axes != matches[0].spec.axes[0]
    ):
        draft.row_axes = {each.tensor.name: each.axes.index("N") for each in matches}
    return matches


def _read_maps(
    draft: Draft, head: HeadFields, grids: Sequence[Grid], groups: Sequence[list[Tensor]]
) -> list[Match]:
    """Tensors for each grid, among which some may still hold every row."""
    job, dense = draft.job, LAYOUTS[head.layout].dense or Dense()
    by_grid = [checking.checked_matches(head, group, grid) for grid, group in zip(grids, groups, strict=True)]
    checking.check_extents(head, [each for matches in by_grid for each in matches], "B")
    holders = [{run: each for each in matches for run in each.runs if run in _ROLES} for matches in by_grid]
    widths = [{run: each.runs[run].width for run, each in holder.items()} for holder in holders]
    if any(each != widths[0] for each in widths) or len(grids) * len(widths[0]) > MAX_MAPS:
        raise InvalidInput(
            f"every stride must have the same channels, in {MAX_MAPS} maps at most, got {widths}"
        )
    for position, run in enumerate(widths[0]):
        setattr(job, f"{_ROLES[run]}_maps", position * len(grids))
        first_row = 0
        for index, (grid, holder) in enumerate(zip(grids, holders, strict=True)):
            found = holder[run]
            tensor, view, offset = _view(head, found, run, "W")
            if "N" in found.axes:
                step = found.stride("N")
                view.row_stride = step if dense.anchors_first else step * grid.anchor_count
                each = Map(
                    view,
                    grid.width * view.row_stride,
                    step * (grid.height * grid.width if dense.anchors_first else 1),
                )
                offset += first_row * step * (found.size("N") != grid.row_count)
            else:
                step = found.stride("A") if "A" in found.axes else found.channel_count * found.stride("K")
                each = Map(view, found.stride("H"), step)
            draft.attach_map(position * len(grids) + index, tensor, each, offset)
            first_row += grid.row_count
        if run != "size":
            draft.attach_view(_ROLES[run], tensor, view, offset)
    if "size" in widths[0]:
        job.boxes.column_count = 4
    else:
        job.sizes_maps = job.boxes_maps
    job.has_maps = True
    draft.set_extent(by_grid[0][0].size("B"), sum(grid.row_count for grid in grids), job.scores.column_count)
    if tuple(grid.stride for grid in grids) == (
        head.strides or USUAL_STRIDES
    ):  # Or joined rows could not tell.
        draft.joined_inputs = _joined_inputs(head, job, by_grid[0])
    return by_grid[0]


def _joined_inputs(head: HeadFields, job: Job, matches: Sequence[Match]) -> dict[str, tuple[int, int]]:
    """What a prefilter sends in place of maps: each tensor's channels and its axis of rows."""
    widths = {role: getattr(job, role).column_count for role in ("boxes", "objectness", "scores", "extras")}
    if "coding" not in LAYOUTS[head.layout].fields:
        return {"output": (sum(widths.values()), LAYOUTS[head.layout].forms[0][0].axes[0].index("N"))}
    if any("background" in each.runs for each in matches):
        return {}
    return {"keypoints" if role == "extras" else role: (width, 1) for role, width in widths.items() if width}


def _read_boxes(job: Job, head: HeadFields, box_format: str | None) -> None:
    job.y_first = box_format == "yxyx"
    job.box_format = BoxFormat.XYXY if job.y_first else BoxFormat[str(box_format).upper()]
    variances = head.variances or (1, 1)
    job.variances[:] = np.repeat(variances, 4 // len(variances)).tolist()
    keypoints_normalized = head.normalized if head.keypoints_normalized is None else head.keypoints_normalized
    if head.input_size is None and keypoints_normalized != head.normalized:
        problem = "differs from the unit of the boxes"
        raise InvalidInput(
            problem, field="keypoints_normalized", cure="that needs ${input_size=(height, width)}"
        )
    if head.input_size and head.normalized:
        job.y_scale, job.x_scale = head.input_size
    if head.input_size and keypoints_normalized:
        job.keypoint_y_scale, job.keypoint_x_scale = head.input_size


def _check_anchors(head: HeadFields, has_anchors: bool) -> None:
    if has_anchors and is_rotated(head):
        raise InvalidInput(
            "anchors cannot be rotated", cure="decode the deltas first, or choose another $box_format"
        )
    if head.variances and not has_anchors:
        raise InvalidInput(
            'the head has variances, but inputs has no "anchors"', cure="pass them, or unset $variances"
        )


def _read_grids(draft: Draft, head: HeadFields, dense: Dense, grids: Sequence[Grid]) -> None:
    assert head.input_size is not None
    job = draft.job
    job.coding, job.cell_offset = Coding[str(head.coding).upper()], head.cell_offset or 0
    job.box_format = BoxFormat.XYXY if job.coding == Coding.SIDES else BoxFormat.CXCYWH
    job.takes_root, job.keypoints_in_box = head.score_rule == "sqrt", head.keypoint_origin == "box"
    job.grid_count, job.anchors_first = len(grids), dense.anchors_first
    job.visibility_is_logit = dense.decodes_as_yolo or head.activation == "sigmoid"
    job.keypoint_offset, (job.keypoint_x_gain, job.keypoint_y_gain) = job.cell_offset, job.variances[:2]
    if dense.decodes_as_yolo and head.bin_count != 1:  # YOLO26, which has no bins, keeps to the usual rule.
        job.keypoint_offset, job.keypoint_x_gain, job.keypoint_y_gain = 0, 2, 2
    if job.takes_root and not job.objectness.column_count:
        raise InvalidInput(
            "is sqrt, but inputs has no objectness",
            field="score_rule",
            cure='pass it, or set ${score_rule="product"}',
        )
    for target, grid in zip(job.grids, grids, strict=False):
        target.column_count, target.cell_count = grid.width, grid.height * grid.width
        target.anchor_count, target.unit = grid.anchor_count, 1 if head.unit == "pixel" else grid.stride
        steps = (
            map(dense.cell_step, head.input_size, (grid.height, grid.width))
            if dense.cell_step
            else [grid.stride] * 2
        )
        target.y_step, target.x_step = steps
    if head.unit == "anchor" and head.anchor_sizes:
        sizes = np.ones((len(grids), max(grid.anchor_count for grid in grids), 2), np.float32)
        for row, pairs in zip(sizes, head.anchor_sizes, strict=True):
            row[: len(pairs)] = pairs
        draft.attach_table("anchor_sizes", sizes, (0, 1, 2))


def _read_classes(job: Job, head: HeadFields, has_ids: bool) -> None:
    job.activation = Activation[str(head.activation).upper()]
    class_count, background = job.scores.column_count, head.background_class
    if has_ids:
        job.label_rule, job.id_limit = LabelRule.CLASS_ID, head.class_count or job.id_limit
        class_count = job.id_limit
    elif (background is None and class_count > (head.class_count or class_count)) or (
        background is None and LAYOUTS[head.layout].background_last and head.activation != "sigmoid"
    ):
        background = class_count - 1
    if head.class_count or not has_ids:
        checking.check_classes(head, class_count, background)
    job.has_background, job.background = background is not None, background or 0


def _expect_values(draft: Draft, head: HeadFields, needs_pixels: bool) -> None:
    """What the kernels hold a few of each image's values against."""
    job, layout, size = draft.job, LAYOUTS[head.layout], head.input_size
    if head.activation == "none":
        job.expected_scores = ScoreKind.ANY if layout.takes_any_scores else ScoreKind.PROBABILITIES
    elif (
        draft.row_count == draft.full_row_count
        and draft.row_count * job.scores.column_count >= _LEAST_SCORES_TO_JUDGE
    ):
        job.expected_scores = (
            ScoreKind.LOGITS
        )  # The logits that a prefilter leaves can look like probabilities.
    if layout.dense and size:
        job.most_extent = _MOST_INPUTS_ACROSS_DENSE * max(size)
    elif head.normalized and (size or needs_pixels):
        job.most_extent = _MOST_INPUTS_ACROSS * max(size or [1])
    elif needs_pixels and size and min(size) >= _LEAST_INPUT_SIDE:
        job.least_extent, job.most_extent = _LEAST_PIXELS, math.inf
