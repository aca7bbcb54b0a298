"""Greedy suppression of one image's candidates. CUDA twins: frames.cu, strips.cu and grid.cu."""

from typing import Any, NamedTuple

import numpy as np

from boxsieve.cpu.grid import Grid, add_to_grid, is_full, list_unsettled, new_grid, search_grid
from boxsieve.cpu.jit import NOUGHT, Record, Vector, allocating, inlined, step
from boxsieve.cpu.memory import bit_length, shift_unsigned, wrapping_multiply_add
from boxsieve.cpu.merge import CLUSTER, enclose, finish_fusion, fuse_into, start_cluster
from boxsieve.cpu.overlap import SHAPE, set_shapes
from boxsieve.cpu.rank import Ranking, rank_until, start_ranking
from boxsieve.cpu.tiles import least_share
from boxsieve.planning.job import NO_LIMIT, Method

_BLOCK = 64  # Candidates decoded at a time.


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
    shapes: Vector
    clusters: Vector  # When fusing.
    class_counts: Vector  # Under a class limit.
    unsettled: Vector


@inlined
def _absorb(job: Record, grid: Grid, kept: _Kept, leader: int, key: int, shape: Record) -> None:
    if job.method == Method.ENCLOSE:
        enclose(job, kept.keys[leader], shape)
    elif job.method == Method.FUSE and fuse_into(kept.clusters[leader], kept.shapes[leader], key, shape):
        add_to_grid(job, grid, kept.shapes, leader)


@step
def _suppress_block(
    job: Record, keys: Vector, shapes: Vector, grid: Grid, kept: _Kept, kept_count: int
) -> tuple[int, int]:
    """Settle these candidates, until the limit or a full grid. Returns how many, and the new kept count."""
    slot, has_class_limit, suppresses = 0, job.max_per_class != NO_LIMIT, job.method != Method.NONE
    share = least_share(job)
    if job.method == Method.GREEDY and grid.state[0].bucket_count > 1:
        unsettled_count = list_unsettled(job, grid, kept.shapes, shapes[: len(keys)], kept.unsettled)
    else:
        unsettled_count = len(keys)
        for i in range(len(keys)):
            kept.unsettled[i] = i
    for i in kept.unsettled[:unsettled_count]:
        key, shape = keys[i], shapes[i]
        if has_class_limit:
            slot = _class_slot(kept.class_counts, shape.label)
            if kept.class_counts[slot, 1] >= job.max_per_class:
                continue
        leader = search_grid(job, grid, kept.shapes, shape, share) if suppresses else -1
        if leader >= 0:
            if job.method == Method.GREEDY:
                continue
            _absorb(job, grid, kept, leader, key, shape)
        else:
            kept.keys[kept_count], kept.shapes[kept_count] = key, shape
            if suppresses:
                add_to_grid(job, grid, kept.shapes, kept_count)
            if job.method == Method.FUSE:
                start_cluster(kept.clusters[kept_count], key, shape)
            kept.class_counts[slot, 1] += 1
            kept_count += 1
        if kept_count == job.max_detections or is_full(grid):
            return i + 1, kept_count
    return len(keys), kept_count


@step
def _suppress_run(
    job: Record,
    image: int,
    ranking: Ranking,
    rank: int,
    end: int,
    shapes: Vector,
    grid: Grid,
    kept: _Kept,
    kept_count: int,
) -> tuple[int, int]:
    """Settle the candidates from `rank`, until `end`, the limit or a full grid. Returns both new counts."""
    while rank < end and kept_count < job.max_detections and not is_full(grid):
        block_end = min(rank + _BLOCK, end)
        rank_until(ranking, block_end)
        keys = ranking.keys[rank:block_end]
        set_shapes(job, image, keys, shapes)
        settled_count, kept_count = _suppress_block(job, keys, shapes, grid, kept, kept_count)
        rank += settled_count
    return rank, kept_count


@allocating
def suppress_greedily(job: Record, image: int, keys: Vector, kept_keys: Vector) -> tuple[int, bool]:
    """Fill `kept_keys` from the front. Returns how many there are, and whether the limit left a candidate."""
    end = min(len(keys), job.max_candidates)
    most_kept = min(end, job.max_detections)
    kept = _Kept(
        kept_keys,
        np.empty(most_kept, SHAPE),
        np.empty(most_kept if job.method == Method.FUSE else 0, CLUSTER),
        np.empty((1 if job.max_per_class == NO_LIMIT else 2 << bit_length(most_kept), 2), np.int64),
        np.empty(_BLOCK, np.int64),
    )
    for slot in range(len(kept.class_counts)):
        kept.class_counts[slot, 1] = 0

    ranking = start_ranking(keys)
    rank = kept_count = NOUGHT
    shapes = np.empty(_BLOCK, SHAPE)
    while rank < end and kept_count < job.max_detections:
        grid = new_grid(job, kept.shapes[:kept_count])
        rank, kept_count = _suppress_run(job, image, ranking, rank, end, shapes, grid, kept, kept_count)
    if job.method == Method.FUSE:
        finish_fusion(job, kept.clusters, kept.shapes, kept_keys[:kept_count])
    return kept_count, rank < len(keys)
