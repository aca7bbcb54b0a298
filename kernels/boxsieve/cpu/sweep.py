"""Tests a candidate against every kept box, a vector of them at a time. CUDA twin: tiles.cuh."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from boxsieve.cpu.jit import ONE, Record, Vector, allocating, f32, inlined
from boxsieve.cpu.memory import FLOAT, INT64, LANES, instructions, lane_mask, lowest_bit, read_as, splat
from boxsieve.cpu.overlap import NO_MATCH, consider, is_settled

_FIELDS = 6  # x1, y1, x2, y2, area and group, each for LANES boxes
_TILE_BYTES = _FIELDS * LANES * 4


@instructions(types.int64(types.int64, *[types.float32] * (_FIELDS + 1)))
def _suspect_lanes(builder: Any, address: Any, *scalars: Any) -> Any:
    """Bit k: the tile's k-th box is of the group, and shares more than `share` of the two boxes' areas."""
    floats = ir.VectorType(FLOAT, LANES)
    tile = [read_as(builder, builder.add(address, INT64(4 * LANES * k)), floats) for k in range(_FIELDS)]
    *own, share = (splat(builder, scalar) for scalar in scalars)

    def pick(order: str, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(order, a, b), a, b)

    width, height = (
        builder.fsub(pick("<", tile[axis + 2], own[axis + 2]), pick(">", tile[axis], own[axis]))
        for axis in (0, 1)
    )
    shared = builder.fmul(pick(">", width, floats(None)), height)
    enough = builder.fcmp_unordered(">", shared, builder.fmul(builder.fadd(tile[4], own[4]), share))
    return lane_mask(builder, builder.and_(enough, builder.fcmp_ordered("==", tile[5], own[5])))


@allocating
def new_tiles(box_count: int) -> Vector:
    return np.empty((box_count // LANES + 1, _FIELDS, LANES), np.float32)


@inlined
def _group_of(job: Record, shape: Record) -> Any:
    """Equal for rivals, and seldom for others."""
    return f32(0 if job.class_agnostic else (shape.label ^ shape.label >> 20 ^ shape.label >> 40) & 0xFFFFFF)


@inlined
def set_in_tiles(job: Record, tiles: Vector, position: int, shape: Record) -> None:
    tile, lane = position // LANES, position % LANES
    tiles[tile, 0, lane], tiles[tile, 1, lane] = shape.x1, shape.y1
    tiles[tile, 2, lane], tiles[tile, 3, lane] = shape.x2, shape.y2
    tiles[tile, 4, lane], tiles[tile, 5, lane] = shape.area, _group_of(job, shape)


@inlined
def add_to_tiles(job: Record, tiles: Vector, position: int, shape: Record) -> None:
    if position % LANES == 0:
        # Unused lanes are of no group, and hold no subnormal garbage to slow the arithmetic.
        for field in range(_FIELDS):
            for lane in range(LANES):
                tiles[position // LANES, field, lane] = -ONE
    set_in_tiles(job, tiles, position, shape)


@inlined
def sweep_tiles(job: Record, tiles: Vector, kept: Vector, kept_count: int, shape: Record) -> int:
    """The position of the kept box that suppresses `shape`, or -1."""
    # An IoU above t is a shared area above t / (1 + t) of the areas' sum. NaN makes every rival a suspect.
    share = job.least_iou / (ONE + job.least_iou) if job.least_iou >= 0 else f32(np.nan)
    x1, y1, x2, y2, area, group = shape.x1, shape.y1, shape.x2, shape.y2, shape.area, _group_of(job, shape)
    address = np.int64(tiles.ctypes.data)
    best = NO_MATCH
    for first in range(0, kept_count, LANES):
        suspects = _suspect_lanes(address, x1, y1, x2, y2, area, group, share)
        address += _TILE_BYTES
        while suspects:
            best = consider(job, kept, first + lowest_bit(suspects), shape, best)
            if is_settled(job, best):
                return best.position
            suspects &= suspects - 1
    return best.position
