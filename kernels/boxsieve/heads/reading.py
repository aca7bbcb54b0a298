"""The one reader: turns a head and its tensors' shapes into the views and rules of a job."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from boxsieve.basics.errors import InvalidInput
from boxsieve.heads import checking
from boxsieve.heads.fields import HeadFields, is_rotated
from boxsieve.heads.grids import Grid, group_by_grid, list_grids
from boxsieve.heads.layout import Dense
from boxsieve.heads.masks import read_masks
from boxsieve.heads.naming import mask_input
from boxsieve.heads.runs import Run
from boxsieve.heads.table import LAYOUTS, has_background, with_defaults
from boxsieve.heads.views import attach_maps, attach_rows
from boxsieve.planning.job import Activation, BoxFormat, Coding, Job, LabelRule, ScoreKind
from boxsieve.planning.plan import Draft, Signature, Tensor

# A box that ends within this many pixels of the corner is in fractions, unless the input is tiny itself.
_LEAST_PIXELS, _LEAST_INPUT_SIDE = 3, 32
_LEAST_PIXELS_OF_A_FRAME, _LEAST_ROWS_OF_A_FRAME = 6, 256  # YOLOX's undecoded boxes reach further.
_MOST_INPUTS_ACROSS, _MOST_INPUTS_ACROSS_DENSE = 8, 64  # A box may reach past the input's edge.
_LEAST_SCORES_TO_CHECK = 3


def read_head(draft: Draft, given: HeadFields, signatures: Mapping[str, Signature], has_photos: bool) -> None:
    head, layout, job = with_defaults(given), LAYOUTS[given.layout], draft.job
    masks = mask_input(head)
    tensors = [Tensor(name, *each) for name, each in signatures.items() if name != masks]
    grids = list_grids(head, tensors) if layout.dense else []
    groups = group_by_grid(head, grids, tensors) if grids and not draft.is_subset else None
    job.anchors_first = bool(layout.dense and layout.dense.anchors_first)
    matches = attach_maps(draft, head, groups) if groups else attach_rows(draft, head, tensors)
    runs = {name: run for each in matches for name, run in each.runs.items()}

    _read_boxes(job, head, "cxcywh" if "anchor" in runs and given.box_format is None else head.box_format)
    _read_keypoints(job, head, runs, were_asked_for=bool(given.keypoint_count))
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


def _read_keypoints(job: Job, head: HeadFields, runs: Mapping[str, Run], were_asked_for: bool) -> None:
    if "keypoints" in runs:
        job.keypoint_dims = runs["keypoints"].width // head.keypoint_count if head.keypoint_count else 2
        job.keypoint_count = runs["keypoints"].width // job.keypoint_dims
    elif "extras" in runs:
        job.keypoint_count, job.keypoint_dims = head.keypoint_count, head.keypoint_dims
    elif were_asked_for:
        raise InvalidInput("is set, but inputs has no keypoints", field="keypoint_count", cure="pass them")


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
    job.grid_count = len(grids)
    job.visibility_is_logit = dense.decodes_as_yolo or head.activation == "sigmoid"
    job.keypoint_offset, (job.keypoint_x_gain, job.keypoint_y_gain) = job.cell_offset, job.variances[:2]
    if dense.decodes_as_yolo and head.bin_count != 1:  # YOLO26, which has no bins, keeps to the usual rule.
        job.keypoint_offset, job.keypoint_x_gain, job.keypoint_y_gain = 0, 2, 2
    if job.takes_root and not job.objectness.column_count:
        cure = 'pass it, or set ${score_rule="product"}'
        raise InvalidInput("is sqrt, but inputs has no objectness", field="score_rule", cure=cure)
    for target, grid in zip(job.grids, grids, strict=False):
        target.column_count, target.cell_count = grid.width, grid.height * grid.width
        target.anchor_count, target.unit = grid.anchor_count, 1 if head.unit == "pixel" else grid.stride
        target.y_step = target.x_step = grid.stride
        if dense.cell_step:
            target.y_step, target.x_step = map(dense.cell_step, head.input_size, (grid.height, grid.width))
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
    elif background is None and (class_count > (head.class_count or class_count) or has_background(head)):
        background = class_count - 1
    if head.class_count or not has_ids:
        checking.check_classes(head, class_count, background)
    job.has_background, job.background = background is not None, background or 0


def _expect_values(draft: Draft, head: HeadFields, needs_pixels: bool) -> None:
    """What the kernels hold a few of each image's values against."""
    job, layout, size = draft.job, LAYOUTS[head.layout], head.input_size
    is_whole = draft.row_count == draft.full_row_count  # A prefilter's logits can look like probabilities.
    if head.activation == "none":
        job.expected_scores = ScoreKind.ANY if layout.takes_any_scores else ScoreKind.PROBABILITIES
    elif is_whole and draft.row_count * job.scores.column_count >= _LEAST_SCORES_TO_CHECK:
        job.expected_scores = ScoreKind.LOGITS
    if layout.dense and size:
        job.most_extent = _MOST_INPUTS_ACROSS_DENSE * max(size)
    elif head.normalized and (size or needs_pixels):
        job.most_extent = _MOST_INPUTS_ACROSS * max(size or [1])
    elif needs_pixels and size and min(size) >= _LEAST_INPUT_SIDE:
        is_frame = layout.rows_per_cell and draft.full_row_count >= _LEAST_ROWS_OF_A_FRAME
        job.least_extent, job.most_extent = _LEAST_PIXELS_OF_A_FRAME if is_frame else _LEAST_PIXELS, math.inf
