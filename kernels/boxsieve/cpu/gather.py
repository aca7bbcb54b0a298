"""Gather: writes one image's results from the keys of its kept candidates. CUDA twin: gather.cuh."""

import numpy as np

from boxsieve.cpu.decode import decode_box, label_of, row_number
from boxsieve.cpu.jit import ZERO, Float, Record, Vector, f32, inlined, step
from boxsieve.cpu.keys import position_of, score_of
from boxsieve.cpu.maths import clamp
from boxsieve.cpu.memory import (
    element_at,
    load,
    read_float,
    write_byte,
    write_float,
    write_int32,
    write_int64,
)
from boxsieve.planning.job import ABSENT, BoxFormat

# An image's outcome is these four numbers, and then its kept keys.
KEPT, VALID, INVALID, TRUNCATED, KEYS = range(5)


@inlined
def _put_float(job: Record, output: int, position: int, value: Float) -> None:
    if output != ABSENT:
        write_float(job.results.address + output + 4 * position, value)


@inlined
def _put_int(job: Record, output: int, position: int, value: int) -> None:
    if output != ABSENT:
        write_int32(job.results.address + output + 4 * position, np.int32(value))


@step
def _fill(job: Record, output: int, first: int, end: int, value: int) -> None:
    """Set 32-bit words. The bits of 0.0 are 0."""
    if output != ABSENT:
        address = job.results.address + output
        for position in range(first, end):
            write_int32(address + 4 * position, np.int32(value))


@inlined
def _photo_axis(job: Record, image: int, axis: int) -> tuple[Float, Float, Float]:
    address = element_at(job.photos, image, axis, 0)
    return read_float(address), read_float(address + 4), read_float(address + 8)


@step
def _clipped_to_photo(job: Record, image: int, axis: int, value: Float) -> Float:
    padding, gain, side = _photo_axis(job, image, axis)
    return clamp((value - padding) * gain, ZERO, side)


@step
def _gather_box(job: Record, image: int, row: int, column: int, slot: int) -> None:
    box = decode_box(job, image, row, column)
    rotated = job.box_format == BoxFormat.CXCYWHR
    for part in range(4):
        value = box.sides[part]
        if job.photos.address and rotated:
            padding, gain, _ = _photo_axis(job, image, part & 1)
            value = (value - padding) * gain if part < 2 else value * gain
        elif job.photos.address:
            value = _clipped_to_photo(job, image, part & 1, value)
        _put_float(job, job.results.boxes, slot * (4 + rotated) + part, value)
    if rotated:
        _put_float(job, job.results.boxes, slot * 5 + 4, box.angle)


@inlined
def _one_nan(value: Float) -> Float:
    return value if value == value else f32(np.nan)


@step
def _gather_extras(job: Record, image: int, row: int, slot: int) -> None:
    for channel in range(job.extras.column_count):
        value = load(job.extras, element_at(job.extras, image, row, channel))
        _put_float(job, job.results.extras, slot * job.extras.column_count + channel, _one_nan(value))
        if channel < 3 * job.keypoint_count:
            part = channel % 3
            if part < 2:
                value *= job.y_scale if part else job.x_scale
                value = _clipped_to_photo(job, image, part, value) if job.photos.address else value
            _put_float(job, job.results.keypoints, slot * 3 * job.keypoint_count + channel, _one_nan(value))


@inlined
def _gather_detection(job: Record, image: int, key: int, slot: int) -> None:
    results = job.results
    row, column = position_of(job, key)
    label, index = label_of(job, image, row, column), row_number(job, image, row)
    _put_float(job, results.scores, slot, score_of(key))
    _put_int(job, results.classes, slot, label)
    _put_float(job, results.float_classes, slot, f32(label))
    _put_int(job, results.indices, slot, index)
    if results.wide_indices != ABSENT:
        write_int64(results.address + results.wide_indices + 8 * slot, index)
    if results.boxes != ABSENT:
        _gather_box(job, image, row, column, slot)
    if job.extras.column_count:
        _gather_extras(job, image, row, slot)


@step
def _pad(job: Record, first: int, end: int) -> None:
    results = job.results
    for output, words, value in (
        (results.boxes, 5 if job.box_format == BoxFormat.CXCYWHR else 4, 0),
        (results.scores, 1, 0),
        (results.classes, 1, -1),
        (results.float_classes, 1, 0),
        (results.indices, 1, -1),
        (results.wide_indices, 2, -1),
        (results.extras, int(np.int64(job.extras.column_count)), 0),
        (results.keypoints, 3 * job.keypoint_count, 0),
    ):
        _fill(job, output, first * words, end * words, value)


@step
def gather_image(job: Record, image: int, outcome: Vector) -> None:
    results = job.results
    first, count = image * results.width, outcome[KEPT]
    for i in range(count):
        _gather_detection(job, image, outcome[KEYS + i], first + i)
    _pad(job, first + count, first + results.width)
    _put_int(job, results.counts, image, count)
    _put_int(job, results.valid_counts, image, outcome[VALID])
    _put_int(job, results.invalid_counts, image, outcome[INVALID])
    if results.truncated != ABSENT:
        write_byte(results.address + results.truncated + image, np.uint8(outcome[TRUNCATED]))
