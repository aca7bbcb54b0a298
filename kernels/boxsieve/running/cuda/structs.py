"""The host's twins of the structs that only CUDA kernels take."""

import ctypes
from typing import Annotated, Any

from boxsieve.planning.job import Float32, Int32, Int64, View, c_struct

WARP = 32
MAX_RANK = 8
TALLY_BYTES = 24
WINDOW_EXTENT_BYTES = 16
SUPPRESSORS_BYTES = 8
GRID_SUMMARY_BYTES = 4116
FUSION_BYTES = 2056
CLUSTER_BYTES = 56
FATE_OPEN, FATE_KEPT = 1, 2


def shape_bytes(rotated: bool) -> int:
    return 64 if rotated else 32


@c_struct
class Window(ctypes.Structure):
    extents: Int64
    keys: Int64
    shapes: Int64
    suppressor_counts: Int64
    suppressors: Int64
    size: Int64


@c_struct
class RankList(ctypes.Structure):
    ranks: Int64
    counts: Int64


@c_struct
class Scene(ctypes.Structure):
    keys: Int64
    shapes: Int64
    fates: Int64
    class_counts: Int64
    ranked_counts: Int64
    span: Int64


@c_struct
class Grid(ctypes.Structure):
    summary: Int64
    bucket_sizes: Int64
    bucket_starts: Int64
    homes: Int64
    members: Int64
    bucket_count: Int64


@c_struct
class Marks(ctypes.Structure):
    words: Int64
    starts: Int64
    segment_count: Int32
    length: Int32
    rounds: Int64


@c_struct
class Axes(ctypes.Structure):
    strides: Annotated[Any, ctypes.c_int64 * MAX_RANK]
    sizes: Annotated[Any, ctypes.c_int32 * MAX_RANK]
    rank: Int64


@c_struct
class Source(ctypes.Structure):
    boxes: View
    scores: View
    classes: View
    bounds: View
    keypoints: View
    extras: View
    x: Float32
    y: Float32
    weight: Float32
    count: Int32


@c_struct
class Words(ctypes.Structure):
    values: Annotated[Any, ctypes.c_uint32 * 192]
