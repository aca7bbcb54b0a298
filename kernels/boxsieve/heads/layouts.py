"""A head as data: checks the inputs' shapes against its layout, and finds the boxes, scores and extras."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from boxsieve import checks
from boxsieve.errors import InvalidInput
from boxsieve.heads.head import YOLO_LAYOUTS, Head
from boxsieve.planning.job import Activation, BoxFormat, LabelRule
from boxsieve.planning.plan import FLOAT_STORAGE, Draft, Signature, Tensor

COCO_CLASS_COUNT = 80
_YOLOX_STRIDES = (8, 16, 32)
_WIDEST_EMBEDDING = 2048
_QUANTISED = (np.dtype(np.int8), np.dtype(np.uint8))

T = TypeVar("T")


def is_normalized(head: Head) -> bool:
    return head.layout == "detr" if head.normalized is None else head.normalized


def stated_class_count(head: Head) -> int | None:
    """The number of classes, where the head alone settles it."""
    return head.class_count or (COCO_CLASS_COUNT if head.layout in YOLO_LAYOUTS else None)


def read_head(
    draft: Draft, head: Head, signatures: Mapping[str, Signature], full_row_count: int | None
) -> None:
    """Fill in everything that `head` says. `full_row_count` is N where the inputs hold only some rows."""
    job = draft.job
    tensors = _typed_tensors(head, signatures)
    has_corners = head.layout == "rows" or (head.layout == "boxes_scores" and "anchors" not in tensors)
    job.box_format = BoxFormat[(head.box_format or ("xyxy" if has_corners else "cxcywh")).upper()]
    job.activation = Activation[(head.activation or ("softmax" if head.layout == "detr" else "none")).upper()]
    job.keypoint_count = head.keypoint_count
    if is_normalized(head) and head.input_size is not None:
        job.y_scale, job.x_scale = head.input_size

    if head.layout in YOLO_LAYOUTS:
        _read_yolo(draft, head, tensors["output"], full_row_count)
    elif head.layout == "rows":
        _read_rows(draft, head, tensors["output"])
    else:
        _read_boxes_and_scores(draft, head, tensors)
    if head.layout == "yolox":
        _read_grids(draft, head, tensors["output"].shape[1] if full_row_count is None else full_row_count)
    _read_background(draft, head)
    if job.extras.column_count < 3 * head.keypoint_count:
        raise InvalidInput(
            f"keypoint_count={head.keypoint_count} needs {3 * head.keypoint_count} channels after the "
            f"classes, got {job.extras.column_count}; check class_count and keypoint_count"
        )


def _typed_tensors(head: Head, signatures: Mapping[str, Signature]) -> dict[str, Tensor]:
    tensors = {}
    for name, (shape, strides, dtype) in signatures.items():
        if dtype in FLOAT_STORAGE:
            tensors[name] = Tensor(name, shape, strides, dtype)
        elif dtype == np.dtype("V2"):
            raise InvalidInput(
                f"{_label(name)} is {dtype}, which is how numpy.save stores bfloat16; convert it to float32 "
                "before saving, or restore it with view(ml_dtypes.bfloat16)"
            )
        elif dtype not in _QUANTISED:
            raise InvalidInput(
                f"{_label(name)} must be float32, float16, bfloat16, float64, int8 or uint8, got {dtype}; "
                "convert it with astype('float32')"
            )
        elif head.scale is None:
            raise InvalidInput(
                f"{_label(name)} is {dtype}, so the head needs the model's scale and zero_point"
            )
        else:
            zero_point = _for_input("zero_point", head.zero_point or 0, name)
            tensors[name] = Tensor(
                name, shape, strides, dtype, _for_input("scale", head.scale, name), zero_point
            )
    if head.scale is not None and all(tensor.dtype in FLOAT_STORAGE for tensor in tensors.values()):
        raise InvalidInput(
            "the head has a scale, but no input is int8 or uint8; leave scale and zero_point unset"
        )
    return tensors


def _for_input(field: str, value: T | Mapping[str, T], name: str) -> T:
    if not isinstance(value, Mapping):
        return value
    values: Mapping[str, T] = value
    if name == "output" and len(values) == 1:  # A lone tensor may go by any name.
        return next(iter(values.values()))
    if name not in values:
        raise InvalidInput(f"{field} needs a value for {name!r}, got the names {checks.shown(list(values))}")
    return values[name]


def _label(name: str) -> str:
    return "inputs" if name == "output" else name


def _refuse_shape(tensor: Tensor, head: Head, wanted: str, cure: str = "") -> InvalidInput:
    return InvalidInput(
        f"{_label(tensor.name)} for the layout {head.layout} must have shape {wanted}, "
        f"got {list(tensor.shape)}" + (f"; {cure}" if cure else "")
    )


def _check_batched(tensor: Tensor, head: Head, wanted: str, ranks: tuple[int, ...] = (3,)) -> None:
    if len(tensor.shape) not in ranks:
        cure = "for one image, add the batch axis with array[None]" if len(tensor.shape) == 2 else ""
        raise _refuse_shape(tensor, head, wanted, cure)


def _read_yolo(draft: Draft, head: Head, output: Tensor, full_row_count: int | None) -> None:
    channels_first = head.layout == "yolov8"
    _check_batched(output, head, "[B, 4+C+E, N]" if channels_first else "[B, N, 5+C+E]")
    axes, class_start = ((0, 2, 1), 4) if channels_first else ((0, 1, 2), 5)
    image_count, row_count, channel_count = (output.shape[axis] for axis in axes)
    angle_count = int(draft.job.box_format == BoxFormat.CXCYWHR)
    class_count = head.class_count or COCO_CLASS_COUNT
    extra_count = channel_count - class_start - class_count - angle_count
    if extra_count < 0 or (head.class_count is None and extra_count != 3 * head.keypoint_count):
        needed = class_start + class_count + 3 * head.keypoint_count + angle_count
        channels = f"{needed} or more" if head.class_count else str(needed)
        wanted = f"[B, {channels}, N]" if channels_first else f"[B, N, {channels}]"
        raise _refuse_shape(output, head, f"{wanted} for {class_count} classes", _yolo_cure(head, output))
    fewest_channels = 4 + class_count + 3 * head.keypoint_count + angle_count
    spare_count = extra_count - 3 * head.keypoint_count
    all_rows = row_count if full_row_count is None else full_row_count
    if all_rows >= fewest_channels and _extras_look_like_rows(spare_count, channel_count, all_rows):
        raise _refuse_swapped(output, head, all_rows, extra_count)

    draft.set_extent(image_count, row_count, class_count)
    draft.attach("boxes", output, axes, 0, 4)
    draft.attach("scores", output, axes, class_start, class_count)
    draft.attach("extras", output, axes, class_start + class_count, extra_count)
    if not channels_first:
        draft.attach("objectness", output, axes, 4, 1)
    draft.job.angle_offset = (channel_count - 1) * output.strides[axes[2]]


def _extras_look_like_rows(spare_count: int, channel_count: int, row_count: int) -> bool:
    """`spare_count` is the extras that are not keypoints. Having few rows is not enough: that is legal."""
    # Strides 8, 16 and 32 make a multiple of 21 rows, while wide embeddings come in multiples of 128.
    is_small_grid = spare_count > 512 and channel_count % 21 == 0 and spare_count % 128 != 0
    return spare_count > 4 * row_count and (spare_count > _WIDEST_EMBEDDING or is_small_grid)


def _refuse_swapped(output: Tensor, head: Head, row_count: int, extra_count: int) -> InvalidInput:
    other_shape, other_layout, transposed = (
        ("[B, N, 5+C]", "yolov5", "[B, N, 4+C]")
        if head.layout == "yolov8"
        else ("[B, 4+C, N]", "yolov8", "[B, 5+C, N]")
    )
    return InvalidInput(
        f"the axes of inputs {list(output.shape)} look swapped, or it is of the other YOLO family: the "
        f"layout {head.layout} reads it as {row_count} rows with {extra_count} extras each; if it is "
        f"{other_shape}, use the layout {other_layout}; if {transposed}, transpose it; if the extras "
        "are real, slice them off and look them up by the detections' indices"
    )


def _yolo_cure(head: Head, output: Tensor) -> str:
    set_classes = "set class_count in a Head to the model's number of classes (a pose head has 1)"
    _, middle, last = output.shape
    if head.layout == "yolov8" and middle > last:
        return (
            f"if it is [B, N, 5+C], use the layout yolov5; if [B, N, 4+C], transpose it; else {set_classes}"
        )
    if head.layout != "yolov8" and middle < last:
        return f"if it is [B, 4+C, N], use the layout yolov8; else {set_classes}"
    return set_classes


def _read_grids(draft: Draft, head: Head, row_count: int) -> None:
    assert head.input_size is not None
    height, width = head.input_size
    strides = head.strides or _YOLOX_STRIDES
    cells = [(height // stride) * (width // stride) for stride in strides]
    if sum(cells) != row_count or 0 in cells:
        raise InvalidInput(
            f"input_size={head.input_size} with strides {strides} makes {sum(cells)} grid cells, but "
            f"inputs has {row_count} rows; set input_size and strides as the model was exported"
        )
    job = draft.job
    job.grid_count = len(strides)
    for grid, stride in enumerate(strides):
        job.grid_strides[grid], job.grid_columns[grid], job.grid_cells[grid] = (
            stride,
            width // stride,
            cells[grid],
        )


def _box_width(draft: Draft) -> int:
    return 5 if draft.job.box_format == BoxFormat.CXCYWHR else 4


def _read_rows(draft: Draft, head: Head, output: Tensor) -> None:
    _check_batched(output, head, "[B, N, K]")
    image_count, row_count, column_count = output.shape
    box_columns = range(head.coord_start, head.coord_start + _box_width(draft))
    columns = [*box_columns, head.score_index, *([head.id_index] if head.id_index >= 0 else [])]
    fields = f"coord_start={head.coord_start}, score_index={head.score_index} and id_index={head.id_index}"
    if len(set(columns)) < len(columns):
        raise InvalidInput(
            f"{fields} name a column twice, since a box takes {len(box_columns)}; set all three"
        )
    if max(columns) >= column_count:
        cure = "set these to the tensor's columns, with id_index=-1 if it has no class column"
        raise _refuse_shape(output, head, f"[B, N, {max(columns) + 1} or more] for {fields}", cure)

    axes = (0, 1, 2)
    draft.set_extent(image_count, row_count, 1)
    draft.attach("boxes", output, axes, head.coord_start, 4)
    draft.attach("scores", output, axes, head.score_index, 1)
    draft.attach("extras", output, axes, max(columns) + 1, column_count - max(columns) - 1)
    draft.job.angle_offset = 4 * output.strides[2]
    if head.id_index >= 0:
        draft.attach("ids", output, axes, head.id_index, 1)
        draft.job.label_rule = LabelRule.CLASS_ID
        draft.job.id_limit = head.class_count or draft.job.id_limit


def _read_boxes_and_scores(draft: Draft, head: Head, tensors: Mapping[str, Tensor]) -> None:
    boxes, scores = tensors["boxes"], tensors["scores"]
    background_count = int(head.layout == "detr")
    _check_batched(scores, head, "[B, N, C+1]" if background_count else "[B, N, C]")
    image_count, row_count, column_count = scores.shape
    if column_count <= background_count or head.class_count not in (None, column_count - background_count):
        wanted = (
            f"[B, N, {head.class_count + background_count}]"
            if head.class_count
            else "[B, N, C], with a class"
        )
        raise _refuse_shape(scores, head, wanted, "check class_count, and that classes are the last axis")

    shared, per_class = (
        [image_count, row_count, *middle, _box_width(draft)] for middle in ([], [column_count])
    )
    if list(boxes.shape) not in (shared, per_class, [image_count, row_count, 1, shared[-1]]):
        cure = "if scores is [B, C, N], transpose it" if boxes.shape[1:2] == (column_count,) else ""
        raise _refuse_shape(
            boxes, head, f"{shared} or {per_class} to match scores {list(scores.shape)}", cure
        )

    draft.set_extent(image_count, row_count, column_count)
    draft.attach("boxes", boxes, (0, 1, -1))
    draft.attach("scores", scores, (0, 1, 2))
    draft.job.box_class_stride = boxes.strides[2] if list(boxes.shape) == per_class else 0
    draft.job.angle_offset = 4 * boxes.strides[-1]
    if "anchors" in tensors:
        _read_anchors(draft, head, tensors["anchors"], row_count)
    elif head.variances is not None:
        raise InvalidInput(
            'the head has variances, but inputs has no "anchors"; pass them, or unset variances'
        )


def _read_anchors(draft: Draft, head: Head, anchors: Tensor, row_count: int) -> None:
    if anchors.shape not in ((row_count, 4), (1, row_count, 4)):
        raise _refuse_shape(anchors, head, f"[{row_count}, 4], one for each row of scores")
    if draft.job.box_format == BoxFormat.CXCYWHR:
        raise InvalidInput("anchors cannot be rotated; decode the deltas first, or choose another box_format")
    draft.attach("anchors", anchors, (None, -2, -1))
    variances: Any = head.variances or (1, 1)
    draft.job.variances[:] = np.repeat(variances, 4 // len(variances)).tolist()


def _read_background(draft: Draft, head: Head) -> None:
    job = draft.job
    background = head.background_class
    if background is None and head.layout == "detr":
        background = job.scores.column_count - 1
    if background is None:
        return
    class_count = job.scores.column_count if job.label_rule == LabelRule.COLUMN else job.id_limit
    if background >= class_count:
        raise checks.refuse("background_class", f"one of the {class_count} classes, from 0", background)
    job.has_background, job.background = True, background
