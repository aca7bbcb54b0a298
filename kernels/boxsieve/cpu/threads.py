"""Spreads a large batch's images over the cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import numba

# About 0.1 ms of select, which is what handing work to another thread can cost.
_LEAST_SCORES_PER_THREAD = 2**20


def thread_limit() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS."""
    return int(numba.config.NUMBA_NUM_THREADS)


def thread_count(image_count: int, score_count: int) -> int:
    return max(min(image_count, thread_limit(), score_count // _LEAST_SCORES_PER_THREAD), 1)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One per process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(thread_limit(), "boxsieve-cpu")


def run_shares(run: Callable[[int], int], count: int) -> list[int]:
    """Call run(0) to run(count - 1) at once. All end before this does, since they hold raw addresses."""
    others = [_pool(os.getpid()).submit(run, share) for share in range(1, count)]
    try:
        own = run(0)
    finally:
        wait(others)
    return [own, *(other.result() for other in others)]
