"""What a merge does with a suppressed box: enclose it, or fuse it. CUDA twin: merge.cu."""

from typing import Any

import numpy as np

from boxsieve.cpu.jit import ZERO, Record, Vector, allocating, f32, step
from boxsieve.cpu.keys import NUMBER_MASK, make_key, score_of
from boxsieve.cpu.maths import clamp
from boxsieve.cpu.memory import element_at, read_float, write_float
from boxsieve.cpu.rank import rank_first

# Doubles, so that no sum of float32 products overflows.
CLUSTER = np.dtype(
    [(name, np.float64) for name in ("x1", "y1", "x2", "y2", "weight_sum", "score_sum", "members")]
)

_MOST = f32(3e38)


@step
def enclose(job: Record, leader_key: int, shape: Record) -> None:
    address = element_at(job.boxes, 0, leader_key & NUMBER_MASK, 0)
    for side, value in enumerate((shape.x1, shape.y1, shape.x2, shape.y2)):
        stored = read_float(address + 4 * side)
        write_float(address + 4 * side, min(stored, value) if side < 2 else max(stored, value))


@step
def _add_member(cluster: Record, key: int, shape: Record) -> None:
    weight = np.float64(clamp(score_of(key), ZERO, _MOST))
    cluster.x1 += weight * shape.x1
    cluster.y1 += weight * shape.y1
    cluster.x2 += weight * shape.x2
    cluster.y2 += weight * shape.y2
    cluster.weight_sum += weight
    cluster.score_sum += clamp(score_of(key), -_MOST, _MOST)
    cluster.members += 1


@step
def start_cluster(cluster: Record, key: int, shape: Record) -> None:
    cluster.x1 = cluster.y1 = cluster.x2 = cluster.y2 = cluster.weight_sum = cluster.score_sum = (
        cluster.members
    ) = 0
    _add_member(cluster, key, shape)


@step
def fuse_into(cluster: Record, fused: Record, key: int, member: Record) -> Any:
    """Add `member`, and move `fused` to the members' weighted mean. Returns whether it moved."""
    _add_member(cluster, key, member)
    if cluster.weight_sum == 0:
        return False
    before = fused.x1, fused.y1, fused.x2, fused.y2
    fused.x1, fused.y1 = cluster.x1 / cluster.weight_sum, cluster.y1 / cluster.weight_sum
    fused.x2, fused.y2 = cluster.x2 / cluster.weight_sum, cluster.y2 / cluster.weight_sum
    fused.area = (fused.x2 - fused.x1) * (fused.y2 - fused.y1)
    return before != (fused.x1, fused.y1, fused.x2, fused.y2)


@allocating
def finish_fusion(job: Record, clusters: Vector, kept: Vector, kept_keys: Vector) -> None:
    """Write each fused box over its first member's, and rank the clusters by their fused scores."""
    for position in range(len(kept_keys)):
        cluster, fused, row = clusters[position], kept[position], kept_keys[position] & NUMBER_MASK
        for side, value in enumerate((fused.x1, fused.y1, fused.x2, fused.y2)):
            write_float(element_at(job.boxes, 0, row, side), value)
        score = (
            cluster.score_sum / cluster.members * min(cluster.members, job.source_count) / job.total_weight
        )
        kept_keys[position] = make_key(f32(score), row)
    rank_first(kept_keys, len(kept_keys))
