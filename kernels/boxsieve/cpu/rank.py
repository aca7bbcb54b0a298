"""Rank: sorts keys from the front, only as far as suppression asks. CUDA twin: rank.cuh.

A run of keys is dealt into buckets by its leading bits, and only the first bucket is refined further. The
ends of the runs still unsorted wait on a stack, nearest on top.
"""

from typing import NamedTuple

import numpy as np

from boxsieve.cpu.jit import Vector, allocating, inlined, step
from boxsieve.cpu.memory import bit_length, shift_unsigned, wrapping_difference

_SHORT_RUN = 32  # Sorted by insertion, which is quick because the dealing left them nearly in order.
_MOST_BUCKET_BITS = 12


class Ranking(NamedTuple):
    keys: Vector
    spare: Vector
    buckets: Vector
    run_ends: Vector  # Where the stack's top is, the number of keys in order, and then the stack.


@allocating
def start_ranking(keys: Vector) -> Ranking:
    count = len(keys)
    run_ends = np.empty(count + 3, np.int32)
    run_ends[0], run_ends[1], run_ends[2] = 2, 0, count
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
    spread = wrapping_difference(high, low)
    shift = max(bit_length(spread) - min(bit_length(len(keys)), _MOST_BUCKET_BITS), 0)
    bucket_count = shift_unsigned(spread, shift) + 1
    for bucket in range(bucket_count):
        buckets[bucket] = 0
    for i in range(len(keys)):
        buckets[np.uint64(shift_unsigned(wrapping_difference(spare[i], low), shift))] += 1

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
        home = np.uint64(shift_unsigned(wrapping_difference(spare[i], low), shift))
        keys[np.uint64(buckets[home])] = spare[i]
        buckets[home] += 1


@step
def _rank_next_run(ranking: Ranking) -> None:
    keys, run_ends = ranking.keys, ranking.run_ends
    start = int(np.int64(run_ends[1]))
    while run_ends[run_ends[0]] - start > _SHORT_RUN:
        _deal(ranking, start, run_ends[run_ends[0]])
    end = run_ends[1] = run_ends[run_ends[0]]
    run_ends[0] -= 1
    for i in range(start + 1, end):
        key, place = keys[i], i
        while place > start and keys[place - 1] > key:
            keys[place] = keys[place - 1]
            place -= 1
        keys[place] = key


@inlined
def rank_until(ranking: Ranking, end: int) -> None:
    while ranking.run_ends[1] < end:
        _rank_next_run(ranking)


@allocating
def rank_first(keys: Vector, count: int) -> None:
    """Put the best `count` keys at the front, in rank order."""
    rank_until(start_ranking(keys), count)
