"""A spatial grid of the kept boxes, whose cells hash to chains of tiles. CUDA twin: grid.cu.

Two boxes with an IoU above t still meet after each is shrunk about its centre to 1 - t of its size. So a kept
box is entered in the cells that its core touches, and a candidate looks in those that its own core touches.
Each level has cells four times as wide as the last, and a box takes the first on which its core fits a cell.
While few boxes are kept there is one chain, and a search is a plain sweep.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from boxsieve.cpu.jit import NOUGHT, Record, Vector, allocating, inlined, step
from boxsieve.cpu.memory import (
    LANES,
    bits_double,
    double_bits,
    lowest_bit,
    shift_unsigned,
    without_lowest_bit,
    wrapping_multiply_add,
)
from boxsieve.cpu.overlap import NO_MATCH, Match, consider, is_settled
from boxsieve.cpu.tiles import (
    TILE,
    clear_tile,
    first_suspect,
    group_of,
    least_share,
    prefetch_record,
    search_tile,
    set_lane,
)

_MOST_SWEPT = 256  # Kept boxes. Beyond about this many the cells are quicker than a sweep.
_CORES_PER_CELL_SIDE = 4.0
_ENTRIES_PER_BUCKET = 6  # In a new grid, which is replaced when it has doubled.
_LEVEL_COUNT = 16  # The last is one endless cell.
_MOST_ENTRIES_PER_BOX = 4
_FARTHEST_CELL = 2.0**40
_HALF_AND_MARGIN = 0.5 + 2.0**-40  # Centre minus reach can round past the near edge of a very long box.
_GROUP, _LEVEL, _COLUMN, _ROW = 0x56E8FEB86659FD93, 0x20761D6478BD642F, 0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F

# `room` counts entries, and `levels` has a bit for each level in use.
_STATE = np.dtype(
    [
        *((name, np.int64) for name in ("bucket_count", "tile_count", "room", "levels")),
        *((name, np.float64, _LEVEL_COUNT) for name in ("cells_per_unit", "least_side", "greatest_side")),
    ]
)
# Per tile: the next of its chain, or 0. For a chain's first tile: its last tile, and its entry count.
_LINK = np.dtype([("next", np.int32), ("last", np.int32), ("entry_count", np.int32)])


class Grid(NamedTuple):
    """Tile b starts the chain of bucket b."""

    state: Vector
    tiles: Vector
    links: Vector


class _Core(NamedTuple):
    """In doubles, which hold the side of any float32 box."""

    x: Any
    y: Any
    x_reach: Any
    y_reach: Any
    side: Any  # The whole box's longer side, or 0 if it has no area and so overlaps nothing.


@inlined
def _core_of(job: Record, shape: Record) -> _Core:
    x1, y1, x2, y2 = np.float64(shape.x1), np.float64(shape.y1), np.float64(shape.x2), np.float64(shape.y2)
    width, height, shrink = x2 - x1, y2 - y1, _HALF_AND_MARGIN - 0.5 * job.least_iou
    side = max(width, height) if min(width, height) > 0 else 0.0
    return _Core((x1 + x2) * 0.5, (y1 + y2) * 0.5, width * shrink, height * shrink, side)


@inlined
def _cell_range(centre: float, reach: float, cells_per_unit: float) -> tuple[int, int]:
    first = min(max((centre - reach) * cells_per_unit, -_FARTHEST_CELL), _FARTHEST_CELL)
    last = min(max((centre + reach) * cells_per_unit, -_FARTHEST_CELL), _FARTHEST_CELL)
    return math.floor(first), math.floor(last) + 1


@inlined
def _level_of(state: Record, core: _Core) -> int:
    level = 0
    # Short of a whole cell, so that rounding cannot make the core touch three.
    while max(core.x_reach, core.y_reach) * state.cells_per_unit[level] > 0.49:
        level += 1
    return level


@inlined
def _seed_of(job: Record, shape: Record, level: int) -> Any:
    return wrapping_multiply_add(group_of(job, shape), _GROUP, wrapping_multiply_add(level, _LEVEL, 0))


@inlined
def _bucket_at(state: Record, seed: int, column: int, row: int) -> int:
    mixed = wrapping_multiply_add(row, _ROW, wrapping_multiply_add(column, _COLUMN, seed))
    mixed = wrapping_multiply_add(mixed ^ shift_unsigned(mixed, 32), _COLUMN, 0)
    bucket: int = shift_unsigned(mixed, 33) * state.bucket_count >> 31
    return bucket


@inlined
def _append(job: Record, grid: Grid, bucket: int, shape: Record, position: int) -> None:
    state, chain = grid.state[0], grid.links[bucket]
    lane = chain.entry_count & (LANES - 1)
    if lane == 0 and chain.entry_count:
        tile = state.tile_count
        state.tile_count += 1
        clear_tile(grid.tiles[tile])
        grid.links[chain.last].next, grid.links[tile].next, chain.last = tile, 0, tile
    set_lane(job, grid.tiles[chain.last], lane, shape, position)
    chain.entry_count += 1
    state.room -= 1


@step
def add_to_grid(job: Record, grid: Grid, kept: Vector, position: int) -> None:
    """The grid must not be full."""
    state, shape = grid.state[0], kept[position]
    if state.bucket_count == 1:
        _append(job, grid, NOUGHT, shape, position)
        return
    core = _core_of(job, shape)
    if core.side == 0:
        return
    level = _level_of(state, core)
    state.levels |= 1 << level
    state.least_side[level] = min(state.least_side[level], core.side)
    state.greatest_side[level] = max(state.greatest_side[level], core.side)
    seed, per_unit = _seed_of(job, shape, level), state.cells_per_unit[level]
    for row in range(*_cell_range(core.y, core.y_reach, per_unit)):
        for column in range(*_cell_range(core.x, core.x_reach, per_unit)):
            _append(job, grid, _bucket_at(state, seed, column, row), shape, position)


@inlined
def is_full(grid: Grid) -> Any:
    return grid.state[0].room < _MOST_ENTRIES_PER_BOX


@step
def _size_cells(job: Record, state: Record, kept: Vector) -> int:
    """Suit the cells to a typical box. Returns how many entries these boxes will make."""
    log_sum, count = 0.0, 0
    for shape in kept:
        core = _core_of(job, shape)
        if core.side > 0:
            log_sum += double_bits(2 * max(core.x_reach, core.y_reach))  # A float's bits are nearly its log.
            count += 1
    cell_side = _CORES_PER_CELL_SIDE * bits_double(int(log_sum / count)) if count else 1.0
    for level in range(_LEVEL_COUNT):
        state.cells_per_unit[level] = 1 / (cell_side * (1 << 2 * level)) if level < _LEVEL_COUNT - 1 else 0.0
        state.least_side[level], state.greatest_side[level] = np.inf, 0.0

    entry_count = 0
    for shape in kept:
        core = _core_of(job, shape)
        if core.side > 0:
            per_unit = state.cells_per_unit[_level_of(state, core)]
            columns, rows = (
                _cell_range(core.x, core.x_reach, per_unit),
                _cell_range(core.y, core.y_reach, per_unit),
            )
            entry_count += (columns[1] - columns[0]) * (rows[1] - rows[0])
    return entry_count


@allocating
def new_grid(job: Record, kept: Vector) -> Grid:
    """A grid of these boxes, with room for about as many again."""
    states = np.empty(1, _STATE)
    state = states[0]
    # Under a negative threshold boxes suppress without touching, so cells are of no use.
    has_cells = len(kept) >= _MOST_SWEPT and job.least_iou >= 0
    entry_count = _size_cells(job, state, kept) if has_cells else len(kept)
    state.bucket_count = state.tile_count = entry_count // _ENTRIES_PER_BUCKET + 2 if has_cells else 1
    state.room = entry_count + max(len(kept), entry_count, _MOST_SWEPT + _MOST_ENTRIES_PER_BOX)
    state.levels = 0
    most_tiles = state.bucket_count + state.room // LANES
    grid = Grid(states, np.empty(most_tiles, TILE), np.empty(most_tiles, _LINK))
    for bucket in range(state.bucket_count):
        clear_tile(grid.tiles[bucket])
        chain = grid.links[bucket]
        chain.next, chain.last, chain.entry_count = 0, bucket, 0
    for position in range(len(kept)):
        add_to_grid(job, grid, kept, position)
    return grid


@inlined
def _search_cells(job: Record, grid: Grid, kept: Vector, shape: Record, share: Any) -> tuple[Match, bool]:
    """Also returns whether it finished. It gives up where a sweep would be cheaper."""
    state, core, best = grid.state[0], _core_of(job, shape), NO_MATCH
    levels = state.levels if core.side > 0 else 0
    while levels:
        level = np.uint64(lowest_bit(levels))
        levels = without_lowest_bit(levels)
        # An IoU above t also needs sides within a factor t of each other.
        if (
            state.greatest_side[level] < core.side * job.least_iou
            or state.least_side[level] * job.least_iou > core.side
        ):
            continue
        per_unit = state.cells_per_unit[level]
        columns, rows = (
            _cell_range(core.x, core.x_reach, per_unit),
            _cell_range(core.y, core.y_reach, per_unit),
        )
        if float(columns[1] - columns[0]) * (rows[1] - rows[0]) > state.bucket_count // 2:
            return best, False
        seed = _seed_of(job, shape, int(np.int64(level)))
        for row in range(*rows):
            for column in range(*columns):
                tile = _bucket_at(state, seed, column, row)
                while True:
                    best = search_tile(job, grid.tiles, tile, kept, shape, share, best)
                    if is_settled(job, best):
                        return best, True
                    tile = grid.links[np.uint64(tile)].next
                    if tile == 0:
                        break
    return best, True


@step
def list_unsettled(job: Record, grid: Grid, kept: Vector, shapes: Vector, unsettled: Vector) -> int:
    """List the shapes, less most of those that a kept box suppresses. Returns how many are listed.

    It tries one suspect, from the finest cell at each shape's centre. In passes that seldom branch, the
    cache misses of many shapes overlap.
    """
    state, share = grid.state[0], least_share(job)
    half_per_unit = 0.5 * state.cells_per_unit[0]
    for i in range(len(shapes)):
        shape = shapes[i]
        column = _cell_range(np.float64(shape.x1) + shape.x2, 0.0, half_per_unit)[0]
        row = _cell_range(np.float64(shape.y1) + shape.y2, 0.0, half_per_unit)[0]
        unsettled[i] = _bucket_at(state, _seed_of(job, shape, NOUGHT), column, row)
        prefetch_record(grid.tiles, unsettled[i])
    for i in range(len(shapes)):
        unsettled[i] = first_suspect(job, grid.tiles, unsettled[i], shapes[i], share)
        prefetch_record(kept, unsettled[i])
    count = 0
    for i in range(len(shapes)):
        suspect = unsettled[i]
        unsettled[np.uint64(count)] = i
        count += suspect < 0 or consider(job, kept, suspect, shapes[i], NO_MATCH).position < 0
    return count


@inlined
def search_grid(job: Record, grid: Grid, kept: Vector, shape: Record, share: Any) -> int:
    """The position of the kept box that suppresses `shape`, or -1. `share` is the job's `least_share`."""
    state, best = grid.state[0], NO_MATCH
    if state.bucket_count > 1:
        best, finished = _search_cells(job, grid, kept, shape, share)
        if finished:
            return best.position
    for tile in range(state.tile_count):
        best = search_tile(job, grid.tiles, tile, kept, shape, share, best)
        if is_settled(job, best):
            break
    return best.position
