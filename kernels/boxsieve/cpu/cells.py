"""A spatial grid of the kept boxes, as chains in a hash table. Its geometry is explained in cells.cuh."""

import math
from typing import Any, NamedTuple

import numpy as np

from boxsieve.cpu.jit import Record, Vector, allocating, inlined, step
from boxsieve.cpu.memory import bit_length, bits_double, double_bits, shift_unsigned
from boxsieve.cpu.overlap import suppresses

CLEAR, SUPPRESSED, UNKNOWN = 0, 1, 2

_GROUP, _LEVEL, _COLUMN, _ROW = 0x56E8FEB86659FD93, 0x20761D6478BD642F, 0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F


class Grid(NamedTuple):
    heads: Vector  # Per bucket: its latest box, or -1. The length is a power of two.
    levels: Vector  # The lowest and the highest in use.


@inlined
def _level_of(side: float) -> int:
    level: int = (double_bits(side) >> 52) - 1022
    return level


@inlined
def _cell_side(level: int) -> Any:
    return bits_double((level + 1023) << 52)


@inlined
def _footprint_of(shape: Record) -> tuple[Any, Any, Any, Any]:
    x1, y1, x2, y2 = np.float64(shape.x1), np.float64(shape.y1), np.float64(shape.x2), np.float64(shape.y2)
    return (x1 + x2) * 0.5, (y1 + y2) * 0.5, x2 - x1, y2 - y1


@inlined
def _reach(size: float, level: int, least_iou: float) -> Any:
    """Along one axis, how far the centre of a suppressor on `level` can be."""
    other = _cell_side(level)
    if least_iou >= 0.5:
        other = min(other, size)
    elif other * least_iou > size:
        other = size / least_iou
    return (size + other) * 0.5 - least_iou * max(size, other)


@inlined
def _bucket_at(job: Record, grid: Grid, shape: Record, level: int, column: int, row: int) -> Any:
    mixed = (
        (0 if job.class_agnostic else shape.label) * _GROUP + level * _LEVEL + column * _COLUMN + row * _ROW
    )
    return np.uint64(
        shift_unsigned((mixed ^ shift_unsigned(mixed, 32)) * _COLUMN, 32) & (len(grid.heads) - 1)
    )


@step
def add_to_grid(job: Record, grid: Grid, kept: Vector, position: int) -> None:
    shape = kept[position]
    x, y, width, height = _footprint_of(shape)
    if width > 0 and height > 0:
        level = _level_of(max(width, height))
        per_cell = _cell_side(-level)
        bucket = _bucket_at(job, grid, shape, level, math.floor(x * per_cell), math.floor(y * per_cell))
        shape.next_in_bucket, grid.heads[bucket] = grid.heads[bucket], position
        grid.levels[0], grid.levels[1] = min(grid.levels[0], level), max(grid.levels[1], level)


@allocating
def new_grid(job: Record, kept: Vector, kept_count: int) -> Grid:
    """A grid of kept[:kept_count], with buckets to spare."""
    grid = Grid(np.empty(8 << bit_length(kept_count), np.int32), np.empty(2, np.int64))
    grid.levels[0], grid.levels[1] = 1024, -1024
    for bucket in range(len(grid.heads)):
        grid.heads[bucket] = -1
    for position in range(kept_count):
        add_to_grid(job, grid, kept, position)
    return grid


@inlined
def _search_bucket(
    job: Record, grid: Grid, kept: Vector, shape: Record, bucket: int, budget: int
) -> tuple[int, int]:
    position = np.int64(grid.heads[bucket])
    while position >= 0:
        other = kept[np.uint64(position)]
        if suppresses(job, other, shape):
            return SUPPRESSED, budget
        position, budget = other.next_in_bucket, budget - 1
        if budget < 0:
            return UNKNOWN, budget
    return CLEAR, budget


@step
def search_grid(job: Record, grid: Grid, kept: Vector, shape: Record, budget: int) -> int:
    """Whether a kept box suppresses `shape`; UNKNOWN if that takes more than `budget` cells and boxes."""
    x, y, width, height = _footprint_of(shape)
    if not (width > 0 and height > 0):
        return CLEAR
    side, least_iou = max(width, height), np.float64(job.least_iou)

    # Most candidates are near copies of a kept box, which then shares their cell.
    level = _level_of(side)
    home = _bucket_at(
        job, grid, shape, level, math.floor(x * _cell_side(-level)), math.floor(y * _cell_side(-level))
    )
    verdict, budget = _search_bucket(job, grid, kept, shape, home, budget)
    if verdict != CLEAR:
        return verdict

    lowest, highest = grid.levels[0], grid.levels[1]
    if least_iou > 0:
        lowest, highest = max(lowest, _level_of(side * least_iou)), min(highest, _level_of(side / least_iou))
    for level in range(highest, lowest - 1, -1):
        per_cell = _cell_side(-level)
        x_reach, y_reach = _reach(width, level, least_iou), _reach(height, level, least_iou)
        if (2 * x_reach * per_cell + 1) * (2 * y_reach * per_cell + 1) > budget:
            return UNKNOWN
        if x_reach < 0 or y_reach < 0:
            continue
        first_column, last_column = math.floor((x - x_reach) * per_cell), math.floor((x + x_reach) * per_cell)
        for row in range(math.floor((y - y_reach) * per_cell), math.floor((y + y_reach) * per_cell) + 1):
            for column in range(first_column, last_column + 1):
                bucket = _bucket_at(job, grid, shape, level, column, row)
                if bucket != home:
                    verdict, budget = _search_bucket(job, grid, kept, shape, bucket, budget - 1)
                    if verdict != CLEAR:
                        return verdict
    return CLEAR
