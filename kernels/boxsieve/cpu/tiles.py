"""Kept boxes in tiles, which a candidate is screened against a vector at a time. CUDA twin: tiles.cuh."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from boxsieve.cpu.jit import ONE, Record, Vector, f32, inlined
from boxsieve.cpu.memory import (
    FLOAT,
    INT64,
    LANES,
    instructions,
    lane_mask,
    lowest_bit,
    prefetch,
    read_as,
    splat,
    without_lowest_bit,
)
from boxsieve.cpu.overlap import Match, consider, is_settled
from boxsieve.planning.job import Method

TILE = np.dtype(
    [
        *((name, np.float32, LANES) for name in ("x1", "y1", "x2", "y2", "group")),
        ("position", np.int32, LANES),
    ]
)
_TILE_BYTES = TILE.itemsize
_NO_GROUP = f32(-1)


@instructions(types.int64(types.int64, *[types.float32] * 6))
def _suspect_lanes(builder: Any, address: Any, *scalars: Any) -> Any:
    """Bit k: the tile's k-th hull is of the group, and shares more than `share` of the two hulls' areas."""
    floats = ir.VectorType(FLOAT, LANES)
    tile = [read_as(builder, builder.add(address, INT64(4 * LANES * k)), floats) for k in range(5)]
    *own, share = (splat(builder, scalar) for scalar in scalars)

    def pick(order: str, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(order, a, b), a, b)

    def area(hull: list[Any]) -> Any:
        return builder.fmul(builder.fsub(hull[2], hull[0]), builder.fsub(hull[3], hull[1]))

    width, height = (
        builder.fsub(pick("<", tile[axis + 2], own[axis + 2]), pick(">", tile[axis], own[axis]))
        for axis in (0, 1)
    )
    shared = builder.fmul(pick(">", width, floats(None)), height)
    enough = builder.fcmp_unordered(">", shared, builder.fmul(builder.fadd(area(tile), area(own)), share))
    return lane_mask(builder, builder.and_(enough, builder.fcmp_ordered("==", tile[4], own[4])))


@inlined
def group_of(job: Record, shape: Record) -> int:
    """Equal for rivals and seldom for others, and small enough for a float32."""
    label: int = 0 if job.class_agnostic else shape.label
    return (label ^ label >> 20 ^ label >> 40) & 0xFFFFFF


@inlined
def clear_tile(tile: Record) -> None:
    """Leaves no subnormal garbage to slow the arithmetic."""
    for lane in range(LANES):
        tile.x1[lane] = tile.y1[lane] = tile.x2[lane] = tile.y2[lane] = tile.group[lane] = _NO_GROUP


@inlined
def set_lane(job: Record, tile: Record, lane: int, shape: Record, position: int) -> None:
    tile.x1[lane], tile.y1[lane], tile.x2[lane], tile.y2[lane] = shape.x1, shape.y1, shape.x2, shape.y2
    tile.group[lane], tile.position[lane] = group_of(job, shape), position


@inlined
def least_share(job: Record) -> Any:
    """An IoU above t is a shared area above t / (1 + t) of the areas' sum. NaN lets every rival by."""
    return job.least_iou / (ONE + job.least_iou) if job.least_iou >= 0 else f32(np.nan)


@inlined
def _has_moved(tile: Record, lane: Any, shape: Record) -> Any:
    return (tile.x1[lane], tile.y1[lane], tile.x2[lane], tile.y2[lane]) != (
        shape.x1,
        shape.y1,
        shape.x2,
        shape.y2,
    )


@inlined
def _suspects_in(job: Record, tiles: Vector, index: int, shape: Record, share: Any) -> Any:
    address = np.int64(tiles.ctypes.data) + index * _TILE_BYTES
    return _suspect_lanes(address, shape.x1, shape.y1, shape.x2, shape.y2, f32(group_of(job, shape)), share)


@inlined
def prefetch_record(records: Vector, index: int) -> None:
    start = np.int64(records.ctypes.data) + index * records.itemsize
    for offset in range(0, records.itemsize + 63, 64):
        prefetch(start + offset)


@inlined
def first_suspect(job: Record, tiles: Vector, index: int, shape: Record, share: Any) -> Any:
    """Its position among the kept boxes, or -1. It has no branch."""
    suspects = _suspects_in(job, tiles, index, shape, share)
    lane = np.uint64(lowest_bit(suspects | 1 << LANES - 1))
    return np.int64(tiles[np.uint64(index)].position[lane]) | -np.int64(suspects == 0)


@inlined
def search_tile(
    job: Record, tiles: Vector, index: int, kept: Vector, shape: Record, share: Any, best: Match
) -> Match:
    suspects = _suspects_in(job, tiles, index, shape, share)
    while suspects and not is_settled(job, best):
        tile, lane = tiles[np.uint64(index)], np.uint64(lowest_bit(suspects))
        position = int(np.int64(tile.position[lane]))
        if job.method == Method.FUSE and _has_moved(tile, lane, kept[position]):
            tile.group[lane] = _NO_GROUP  # The cluster has a newer entry.
        else:
            best = consider(job, kept, position, shape, best)
        suspects = without_lowest_bit(suspects)
    return best
