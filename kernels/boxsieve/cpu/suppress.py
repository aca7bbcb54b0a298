"""Greedy suppression of one image's candidates. CUDA twins: frames.cu, strips.cu and grid.cu."""

from typing import Any, NamedTuple

import numpy as np

from boxsieve.cpu.grid import Grid, add_to_grid, is_full, new_grid, search_grid
from boxsieve.cpu.jit import NOUGHT, Record, Vector, allocating, inlined, step
from boxsieve.cpu.memory import bit_length, shift_unsigned, wrapping_multiply_add
from boxsieve.cpu.merge import CLUSTER, enclose, finish_fusion, fuse_into, start_cluster
from boxsieve.cpu.overlap import SHAPE, set_shape
from boxsieve.cpu.rank import Ranking, ranked_key, start_ranking
from boxsieve.job import NO_LIMIT, Method


@step
def _class_slot(class_counts: Vector, label: int) -> Any:
    """The row of (label, count) for `label` in a hash table that is never full. Unused rows count 0."""
    last = len(class_counts) - 1
    slot = shift_unsigned(wrapping_multiply_add(label, 0x1E3779B97F4A7C15, 0), 32) & last
    while class_counts[slot, 1] and class_counts[slot, 0] != label:
        slot = (slot + 1) & last
    class_counts[slot, 0] = label
    return slot


class _Kept(NamedTuple):
    keys: Vector
    shapes: Vector  # The one after the last kept is the candidate's.
    clusters: Vector  # When fusing.
    class_counts: Vector  # Under a class limit.


@inlined
def _absorb(job: Record, grid: Grid, kept: _Kept, leader: int, key: int, shape: Record) -> None:
    if job.method == Method.ENCLOSE:
        enclose(job, kept.keys[leader], shape)
    elif job.method == Method.FUSE and fuse_into(kept.clusters[leader], kept.shapes[leader], key, shape):
        add_to_grid(job, grid, kept.shapes, leader)


@step
def _suppress_run(
    job: Record, image: int, ranking: Ranking, rank: int, end: int, grid: Grid, kept: _Kept, kept_count: int
) -> tuple[int, int]:
    """Settle the candidates from `rank`, until `end`, the limit or a full grid. Returns both new counts."""
    slot = 0
    while rank < end and kept_count < job.max_detections and not is_full(grid):
        key, shape = ranked_key(ranking, rank), kept.shapes[np.uint64(kept_count)]
        rank += 1
        set_shape(job, image, key, shape)
        if job.max_per_class != NO_LIMIT:
            slot = _class_slot(kept.class_counts, shape.label)
            if kept.class_counts[slot, 1] >= job.max_per_class:
                continue
        if job.method != Method.NONE:
            leader = search_grid(job, grid, kept.shapes, shape)
            if leader >= 0:
                _absorb(job, grid, kept, leader, key, shape)
                continue
            add_to_grid(job, grid, kept.shapes, kept_count)
            if job.method == Method.FUSE:
                start_cluster(kept.clusters[kept_count], key, shape)
        kept.class_counts[slot, 1] += 1
        kept.keys[kept_count] = key
        kept_count += 1
    return rank, kept_count


@allocating
def suppress_greedily(job: Record, image: int, keys: Vector, kept_keys: Vector) -> tuple[int, bool]:
    """Fill `kept_keys` from the front. Returns how many there are, and whether the limit left a candidate."""
    end = min(len(keys), job.max_candidates)
    most_kept = min(end, job.max_detections)
    kept = _Kept(
        kept_keys,
        np.empty(most_kept + 1, SHAPE),
        np.empty(most_kept if job.method == Method.FUSE else 0, CLUSTER),
        np.empty((1 if job.max_per_class == NO_LIMIT else 2 << bit_length(most_kept), 2), np.int64),
    )
    for slot in range(len(kept.class_counts)):
        kept.class_counts[slot, 1] = 0

    ranking = start_ranking(keys)
    rank = kept_count = NOUGHT
    while rank < end and kept_count < job.max_detections:
        grid = new_grid(job, kept.shapes[:kept_count])
        rank, kept_count = _suppress_run(job, image, ranking, rank, end, grid, kept, kept_count)
    if job.method == Method.FUSE:
        finish_fusion(job, kept.clusters, kept.shapes, kept_keys[:kept_count])
    return kept_count, rank < len(keys)
