"""Rank: sorts keys from the front, only as far as suppression asks. CUDA twin: rank.cuh.

A run of keys is dealt into buckets by its leading bits, and only the first bucket is refined further. The
ends of the runs still unsorted wait on a stack, nearest on top.
"""

from typing import NamedTuple

import numpy as np

from boxsieve.cpu.jit import Vector, allocating, step
from boxsieve.cpu.memory import bit_length, shift_unsigned

_SHORT_RUN = 32  # Sorted by insertion, which is quick because the dealing left them nearly in order.
_MOST_BUCKET_BITS = 12


class Ranking(NamedTuple):
    keys: Vector
    spare: Vector
    buckets: Vector
    run_ends: Vector  # run_ends[0] is the stack's depth


@allocating
def start_ranking(keys: Vector) -> Ranking:
    count = len(keys)
    run_ends = np.empty(count + 2, np.int64)
    run_ends[0], run_ends[1] = 1, count
    buckets = np.empty(1 << min(bit_length(count), _MOST_BUCKET_BITS), np.int64)
    return Ranking(keys, np.empty(count, np.int64), buckets, run_ends)


@step
def _deal(ranking: Ranking, start: int, end: int) -> None:
    """Replace the run on top of the stack, keys[start:end], by shorter ones."""
    keys, spare, buckets, run_ends = ranking.keys[start:end], ranking.spare, ranking.buckets, ranking.run_ends
    low = high = keys[0]
    for i in range(len(keys)):
        spare[i] = keys[i]
        low, high = min(low, keys[i]), max(high, keys[i])
    shift = max(bit_length(high - low) - min(bit_length(len(keys)), _MOST_BUCKET_BITS), 0)
    bucket_count = shift_unsigned(high - low, shift) + 1
    for bucket in range(bucket_count):
        buckets[bucket] = 0
    for i in range(len(keys)):
        buckets[np.uint64(shift_unsigned(spare[i] - low, shift))] += 1

    depth, run_end, bucket_end = run_ends[0], len(keys), len(keys)
    for bucket in range(bucket_count - 1, -1, -1):
        size = buckets[bucket]
        if size and bucket_end < run_end and run_end - bucket_end + size > _SHORT_RUN:
            depth, run_end = depth + 1, bucket_end
            run_ends[depth] = start + run_end
        bucket_end -= size
        buckets[bucket] = bucket_end
    run_ends[0] = depth

    for i in range(len(keys)):
        home = np.uint64(shift_unsigned(spare[i] - low, shift))
        keys[np.uint64(buckets[home])] = spare[i]
        buckets[home] += 1


@step
def rank_next_run(ranking: Ranking, start: int) -> int:
    """Given that keys[:start] are in rank order, put some more in order and return where they end."""
    keys, run_ends = ranking.keys, ranking.run_ends
    while run_ends[run_ends[0]] - start > _SHORT_RUN:
        _deal(ranking, start, run_ends[run_ends[0]])
    end: int = run_ends[run_ends[0]]
    run_ends[0] -= 1
    for i in range(start + 1, end):
        key, place = keys[i], i
        while place > start and keys[place - 1] > key:
            keys[place] = keys[place - 1]
            place -= 1
        keys[place] = key
    return end


@allocating
def rank_first(keys: Vector, count: int) -> None:
    """Put the best `count` keys at the front, in rank order."""
    ranking, ranked_count = start_ranking(keys), 0
    while ranked_count < count:
        ranked_count = rank_next_run(ranking, ranked_count)
