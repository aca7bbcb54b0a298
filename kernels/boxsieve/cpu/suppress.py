"""Greedy suppression of one image's candidates. CUDA twins: frames.cu, strips.cu and grid.cu."""

from typing import Any

import numpy as np

from boxsieve.cpu.cells import GAVE_UP, add_to_grid, new_grid, search_grid
from boxsieve.cpu.jit import Record, Vector, allocating, step
from boxsieve.cpu.memory import LANES, bit_length, shift_unsigned
from boxsieve.cpu.merge import CLUSTER, enclose, finish_fusion, fuse_into, start_cluster
from boxsieve.cpu.overlap import SHAPE, set_shape
from boxsieve.cpu.rank import rank_next_run, start_ranking
from boxsieve.cpu.sweep import add_to_tiles, new_tiles, sweep_tiles
from boxsieve.job import NO_LIMIT, Method

_GRID_FROM_KEPT = 1024


@step
def _class_slot(class_counts: Vector, label: int) -> Any:
    """The row of (label, count) for `label` in a hash table that is never full. Unused rows count 0."""
    last = len(class_counts) - 1
    slot = shift_unsigned(label * 0x1E3779B97F4A7C15, 32) & last
    while class_counts[slot, 1] and class_counts[slot, 0] != label:
        slot = (slot + 1) & last
    class_counts[slot, 0] = label
    return slot


@allocating
def suppress_greedily(job: Record, image: int, keys: Vector, kept_keys: Vector) -> int:
    """Fill `kept_keys` from the front, in rank order, and return how many there are."""
    candidate_count = min(len(keys), job.max_candidates)
    most_kept = min(candidate_count, job.max_detections)
    ranking, ranked_count = start_ranking(keys), 0
    kept, tiles = np.empty(most_kept + 1, SHAPE), new_tiles(most_kept)
    grid, gridded = new_grid(job, kept, 0), False
    compares, fuses = job.method != Method.NONE, job.method == Method.FUSE
    clusters = np.empty(most_kept if fuses else 0, CLUSTER)
    capped = job.max_per_class != NO_LIMIT
    class_counts = np.empty((2 << bit_length(most_kept) if capped else 1, 2), np.int64)
    for slot in range(len(class_counts)):
        class_counts[slot, 1] = 0

    kept_count = slot = 0
    for rank in range(candidate_count):
        if kept_count == most_kept:
            break
        if rank == ranked_count:
            ranked_count = rank_next_run(ranking, rank)
        shape = kept[kept_count]
        set_shape(job, image, keys[rank], shape)
        if capped:
            slot = _class_slot(class_counts, shape.label)
            if class_counts[slot, 1] >= job.max_per_class:
                continue
        if compares:
            # The grid gives up before it has cost as much as the sweep, so no scene makes it much worse.
            leader = search_grid(job, grid, kept, shape, kept_count // LANES) if gridded else GAVE_UP
            if leader == GAVE_UP:
                leader = sweep_tiles(job, tiles, kept, kept_count, shape)
            if leader >= 0:
                if job.method == Method.ENCLOSE:
                    enclose(job, kept_keys[leader], shape)
                elif fuses:
                    fuse_into(job, clusters[leader], keys[rank], kept, leader, shape, tiles, grid, gridded)
                continue
            add_to_tiles(job, tiles, kept_count, shape)
            if gridded:
                add_to_grid(job, grid, kept, kept_count)
            if fuses:
                start_cluster(clusters[kept_count], keys[rank], shape)
        class_counts[slot, 1] += 1
        kept_keys[kept_count] = keys[rank]
        kept_count += 1
        if (
            compares
            and job.least_iou >= 0
            and kept_count >= _GRID_FROM_KEPT
            and 4 * kept_count > len(grid.heads)
        ):
            grid, gridded = new_grid(job, kept, kept_count), True
    if fuses:
        finish_fusion(job, clusters, kept, kept_keys[:kept_count])
    return kept_count
