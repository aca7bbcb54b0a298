"""The structs that only CUDA kernels take, and the sizes of those that they keep in a workspace."""

from typing import Any

from boxsieve.planning.declarations import declared

WARP = 32
TALLY_BYTES = 24
WINDOW_EXTENT_BYTES = 16
SUPPRESSORS_BYTES = 8
GRID_SUMMARY_BYTES = 4116
FUSION_BYTES = 2056
CLUSTER_BYTES = 56
FATE_OPEN, FATE_KEPT = 1, 2


def shape_bytes(rotated: bool) -> int:
    return 64 if rotated else 32


Window: Any = declared("cuda/window.cuh", "Window")
RankList: Any = declared("cuda/strips.cu", "RankList")
Scene: Any = declared("cuda/scene.cuh", "Scene")
Grid: Any = declared("cuda/grid.cuh", "Grid")
Marks: Any = declared("cuda/compact.cu", "Marks")
Axes: Any = declared("cuda/compact.cu", "Axes")
Source: Any = declared("cuda/merge.cu", "Source")
Words: Any = declared("cuda/gather.cu", "Words")
