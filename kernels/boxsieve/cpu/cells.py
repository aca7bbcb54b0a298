"""A spatial grid of the kept boxes, as chains in a hash table. Its geometry is explained in cells.cuh."""

import math
from typing import Any, NamedTuple

import numpy as np

from boxsieve.cpu.jit import Record, Vector, allocating, inlined, step
from boxsieve.cpu.memory import bit_length, bits_double, double_bits, shift_unsigned
from boxsieve.cpu.overlap import NO_MATCH, Match, consider, is_settled

GAVE_UP = -2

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
    group = 0 if job.class_agnostic else shape.label
    mixed = group * _GROUP + level * _LEVEL + column * _COLUMN + row * _ROW
    hashed = shift_unsigned((mixed ^ shift_unsigned(mixed, 32)) * _COLUMN, 32)
    return np.uint64(hashed & (len(grid.heads) - 1))


@inlined
def _has_area(shape: Record) -> Any:
    """A box without area overlaps nothing, and stays out of the grid."""
    return shape.x2 > shape.x1 and shape.y2 > shape.y1


@inlined
def _home_of(job: Record, grid: Grid, shape: Record) -> tuple[int, Any]:
    """The box's level and bucket."""
    x, y, width, height = _footprint_of(shape)
    level = _level_of(max(width, height))
    per_cell = _cell_side(-level)
    return level, _bucket_at(job, grid, shape, level, math.floor(x * per_cell), math.floor(y * per_cell))


@step
def add_to_grid(job: Record, grid: Grid, kept: Vector, position: int) -> None:
    shape = kept[position]
    if _has_area(shape):
        level, bucket = _home_of(job, grid, shape)
        shape.next_in_bucket, grid.heads[bucket] = grid.heads[bucket], position
        grid.levels[0], grid.levels[1] = min(grid.levels[0], level), max(grid.levels[1], level)


@step
def remove_from_grid(job: Record, grid: Grid, kept: Vector, position: int) -> None:
    """Only a box with area can be in the grid."""
    _, bucket = _home_of(job, grid, kept[position])
    if grid.heads[bucket] == position:
        grid.heads[bucket] = kept[position].next_in_bucket
        return
    earlier = kept[grid.heads[bucket]]
    while earlier.next_in_bucket != position:
        earlier = kept[earlier.next_in_bucket]
    earlier.next_in_bucket = kept[position].next_in_bucket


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
    job: Record, grid: Grid, kept: Vector, shape: Record, bucket: int, best: Match, budget: int
) -> tuple[Match, int]:
    position = int(np.int64(grid.heads[bucket]))
    while position >= 0 and budget > 0 and not is_settled(job, best):
        best = consider(job, kept, position, shape, best)
        position, budget = kept[np.uint64(position)].next_in_bucket, budget - 1
    return best, budget - 1


@inlined
def search_grid(job: Record, grid: Grid, kept: Vector, shape: Record, budget: int) -> int:
    """The position of the kept box that suppresses `shape`, or -1. GAVE_UP after `budget` cells and boxes."""
    if not _has_area(shape):
        return NO_MATCH.position
    # Most candidates are near copies of a kept box, which then shares their cell.
    _, home = _home_of(job, grid, shape)
    best, budget = _search_bucket(job, grid, kept, shape, home, NO_MATCH, budget)
    if is_settled(job, best):
        return best.position

    x, y, width, height = _footprint_of(shape)
    side, least_iou = max(width, height), np.float64(job.least_iou)
    lowest, highest = grid.levels[0], grid.levels[1]
    if least_iou > 0:
        lowest, highest = max(lowest, _level_of(side * least_iou)), min(highest, _level_of(side / least_iou))
    for level in range(highest, lowest - 1, -1):
        per_cell = _cell_side(-level)
        x_reach, y_reach = _reach(width, level, least_iou), _reach(height, level, least_iou)
        if x_reach < 0 or y_reach < 0:
            continue
        if (2 * x_reach * per_cell + 1) * (2 * y_reach * per_cell + 1) > budget:
            return GAVE_UP
        first_column, last_column = math.floor((x - x_reach) * per_cell), math.floor((x + x_reach) * per_cell)
        for row in range(math.floor((y - y_reach) * per_cell), math.floor((y + y_reach) * per_cell) + 1):
            for column in range(first_column, last_column + 1):
                bucket = _bucket_at(job, grid, shape, level, column, row)
                if bucket != home:
                    best, budget = _search_bucket(job, grid, kept, shape, bucket, best, budget)
                    if is_settled(job, best):
                        return best.position
    return best.position if budget >= 0 else GAVE_UP
