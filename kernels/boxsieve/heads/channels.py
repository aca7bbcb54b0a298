"""How the YOLO layouts divide a row's channels into box, objectness, classes, extras and angle."""

from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields, is_rotated, named_extra_count
from boxsieve.heads.layout import check_batched, refuse_shape
from boxsieve.planning.plan import Draft, Tensor

COCO_CLASS_COUNT = 80
USUAL_BIN_COUNT = 16
_WIDEST_EMBEDDING = 2048
_SET_CLASSES = "set $class_count to the model's number of classes (a pose head has 1)"


def yolo_class_count(head: HeadFields) -> int:
    return head.class_count or (
        len(head.class_names) if isinstance(head.class_names, tuple) else COCO_CLASS_COUNT
    )


def count_extras(head: HeadFields, tensor: Tensor, spare: int, others: int, form: str, cure: str = "") -> int:
    """Of `spare` channels, which stand beside `others`. `form` is the shape, with {} for them all."""
    class_count = yolo_class_count(head)
    extra_count = spare - class_count
    if extra_count < 0 or (head.class_count is None and extra_count != named_extra_count(head)):
        needed = others + class_count + named_extra_count(head)
        wanted = form.format(f"{needed} or more" if head.class_count else needed)
        raise refuse_shape(tensor, head, f"{wanted} for {class_count} classes", cure + _SET_CLASSES)
    return extra_count


def read_channels(
    draft: Draft, head: HeadFields, output: Tensor, *, channels_first: bool, box_width: int = 4
) -> None:
    """One tensor. Rows that are not `channels_first` have an objectness after the box."""
    form, axes = ("[B, {}, N]", (0, 2, 1)) if channels_first else ("[B, N, {}]", (0, 1, 2))
    start, angle_count = box_width + (not channels_first), int(is_rotated(head))
    check_batched(output, head, form.format(f"{start}+C+E"))
    image_count, row_count, channel_count = (output.shape[axis] for axis in axes)
    class_count, others = yolo_class_count(head), start + angle_count
    cure = _other_readings(output, channels_first, channel_count - class_count) if box_width == 4 else ""
    extra_count = count_extras(head, output, channel_count - others, others, form, cure)
    draft.set_extent(image_count, row_count, class_count)
    _check_unswapped(head, output, draft.full_row_count, channel_count, extra_count, channels_first)

    extras_at, classes_at = (
        (start, start + extra_count) if head.extras_first else (start + class_count, start)
    )
    draft.attach("boxes", output, axes, 0, box_width)
    draft.attach("scores", output, axes, classes_at, class_count)
    draft.attach("extras", output, axes, extras_at, extra_count)
    if not channels_first:
        draft.attach("objectness", output, axes, 4, 1)
    draft.job.angle_offset = (channel_count - 1) * output.strides[axes[2]]


def _other_readings(output: Tensor, channels_first: bool, classless_count: int) -> str:
    _, middle, last = output.shape
    if not channels_first:
        return "if it is [B, 4+C, N], use the layout yolov8; else " if middle < last else ""
    if classless_count == 4 * USUAL_BIN_COUNT:
        return "if its boxes are still bins, use the layout yolov8_raw; else "
    if middle > last:
        return "if it is [B, N, 5+C], use the layout yolov5; if [B, N, 4+C], transpose it; else "
    return ""


def _check_unswapped(
    head: HeadFields,
    output: Tensor,
    row_count: int,
    channel_count: int,
    extra_count: int,
    channels_first: bool,
) -> None:
    """Having few rows is not enough to be refused: that is legal."""
    spare_count = extra_count - named_extra_count(head)
    fewest_channels = 4 + yolo_class_count(head) + named_extra_count(head) + is_rotated(head)
    # Strides 8, 16 and 32 make a multiple of 21 rows, while wide embeddings come in multiples of 128.
    is_small_grid = spare_count > 512 and channel_count % 21 == 0 and spare_count % 128 != 0
    if fewest_channels <= row_count < spare_count / 4 and (spare_count > _WIDEST_EMBEDDING or is_small_grid):
        other_shape, other_layout, transposed = (
            ("[B, N, 5+C]", "yolov5", "[B, N, 4+C]")
            if channels_first
            else ("[B, 4+C, N]", "yolov8", "[B, 5+C, N]")
        )
        raise InvalidInput(
            f"the axes of inputs {list(output.shape)} look swapped, or it is of the other YOLO family: the "
            f"layout {head.layout} reads it as {row_count} rows with {extra_count} extras each",
            cure=f"if it is {other_shape}, use the layout {other_layout}; if {transposed}, transpose it; "
            "if the extras are real, slice them off and look them up by the detections' indices",
        )
