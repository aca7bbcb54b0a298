"""From a candidate's row and column to its class and box. CUDA twin: decode.cuh."""

from typing import Any, NamedTuple

import numpy as np

from boxsieve.cpu.jit import HALF, ZERO, Float, Record, f32, inlined, step
from boxsieve.cpu.maths import clamp, exact_exp
from boxsieve.cpu.memory import element_at, float_bits, load, load_any, load_integer, read_float
from boxsieve.planning.job import BoxFormat, LabelRule, Storage

Four = tuple[Float, Float, Float, Float]


class Box(NamedTuple):
    sides: Four  # x1, y1, x2, y2, or cx, cy, w, h when rotated
    angle: Float
    width: Float
    height: Float


@step
def _label_from_id(job: Record, image: int, row: int) -> Any:
    address = element_at(job.ids, image, row, 0)
    if job.label_rule != LabelRule.EXACT:
        return np.int64(clamp(load(job.ids, address), f32(-9e18), f32(9e18)))
    if job.ids.storage >= Storage.INT8:
        return load_integer(job.ids, address)
    return np.int64(float_bits(load(job.ids, address) + ZERO))


@inlined
def label_of(job: Record, image: int, row: int, column: int) -> Any:
    return column if job.label_rule == LabelRule.COLUMN else _label_from_id(job, image, row)


@inlined
def for_class(table: Record, otherwise: Float, label: int) -> Float:
    return read_float(table.address + label * table.column_stride) if table.address else otherwise


@inlined
def row_number(job: Record, image: int, row: int) -> Any:
    numbers = job.row_numbers
    return load_integer(numbers, element_at(numbers, image, row, 0)) if numbers.address else row


@inlined
def _load_four(view: Record, at: int) -> Four:
    gap = view.column_stride
    if view.storage == Storage.FLOAT32:
        return read_float(at), read_float(at + gap), read_float(at + 2 * gap), read_float(at + 3 * gap)
    return (
        load_any(view, at),
        load_any(view, at + gap),
        load_any(view, at + 2 * gap),
        load_any(view, at + 3 * gap),
    )


@inlined
def has_plain_corners(job: Record) -> Any:
    """Whether a box is four adjacent float32 corners that need no decoding."""
    boxes = job.boxes
    return (
        (boxes.storage == Storage.FLOAT32 and boxes.column_stride == 4 and job.box_format == BoxFormat.XYXY)
        and not (job.anchors.address or job.grid_count or job.box_class_stride)
        and (job.x_scale == 1 and job.y_scale == 1 and job.images_per_box_set == 1)
    )


@inlined
def plain_corners(at: int) -> Four:
    return read_float(at), read_float(at + 4), read_float(at + 8), read_float(at + 12)


@step
def _apply_anchor(job: Record, row: int, delta: Four) -> Four:
    x, y, width, height = _load_four(job.anchors, element_at(job.anchors, 0, row, 0))
    if job.box_format == BoxFormat.XYXY:
        width, height = width - x, height - y
    if job.box_format != BoxFormat.CXCYWH:
        x, y = x + width * HALF, y + height * HALF
    variances = job.variances
    return (
        delta[0] * variances[0] * width + x,
        delta[1] * variances[1] * height + y,
        exact_exp(delta[2] * variances[2]) * width,
        exact_exp(delta[3] * variances[3]) * height,
    )


@step
def _apply_grid(job: Record, image: int, row: int, offset: Four) -> Four:
    cell, grid = row_number(job, image, row), 0
    while grid + 1 < job.grid_count and cell >= job.grid_cells[grid]:
        cell -= job.grid_cells[grid]
        grid += 1
    stride, columns = f32(job.grid_strides[grid]), job.grid_columns[grid]
    return (
        (offset[0] + f32(cell % columns)) * stride,
        (offset[1] + f32(cell // columns)) * stride,
        exact_exp(offset[2]) * stride,
        exact_exp(offset[3]) * stride,
    )


@inlined
def decode_box(job: Record, image: int, row: int, column: int) -> Box:
    box_set = image if job.images_per_box_set == 1 else image // job.images_per_box_set
    address = element_at(job.boxes, box_set, row, 0) + column * job.box_class_stride
    values = _load_four(job.boxes, address)
    if job.anchors.address:
        values = _apply_anchor(job, row, values)
    elif job.grid_count:
        values = _apply_grid(job, image, row, values)
    x, y, z, w = (
        values[0] * job.x_scale,
        values[1] * job.y_scale,
        values[2] * job.x_scale,
        values[3] * job.y_scale,
    )
    if job.anchors.address or job.box_format == BoxFormat.CXCYWH:
        return Box((x - z * HALF, y - w * HALF, x + z * HALF, y + w * HALF), ZERO, z, w)
    if job.box_format == BoxFormat.XYXY:
        return Box((x, y, z, w), ZERO, z - x, w - y)
    if job.box_format == BoxFormat.XYWH:
        return Box((x, y, x + z, y + w), ZERO, z, w)
    return Box((x, y, z, w), load(job.boxes, address + job.angle_offset), z, w)


@inlined
def is_finite(box: Box) -> Any:
    """Zero times anything else is NaN."""
    x, y, z, w = box.sides
    return (x * ZERO + y * ZERO) + (z * ZERO + w * ZERO) + box.angle * ZERO == ZERO
