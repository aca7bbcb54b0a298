"""Tuning of the C allocator. For the server's own process only: a library must leave its host's alone."""

import asyncio
import ctypes
import mmap
import os
from contextlib import suppress

import numpy as np

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8

_statm = os.open("/proc/self/statm", os.O_RDONLY)
_libc = ctypes.CDLL(None)


def keep_freed_memory() -> None:
    """Have glibc reuse large buffers. Mapping each afresh costs thousands of page faults a frame."""
    _libc.mallopt(_M_MMAP_MAX, 0)
    _libc.mallopt(_M_ARENA_MAX, 1)  # So that what one thread frees, any other can reuse.
    _libc.mallopt(_M_TRIM_THRESHOLD, -1)


def return_freed_memory() -> None:
    _libc.malloc_trim(0)


def resident_bytes() -> int:
    """Without the pages of files, such as the regions that clients lend."""
    _, resident, shared, *_ = os.pread(_statm, 128, 0).split()
    return (int(resident) - int(shared)) * mmap.PAGESIZE


def mapped(size: int, count: int = 1) -> list[object]:
    """Blocks whose pages were mapped without the GIL. Drop them just before a copy that holds it.

    The copy then gets the same memory. Into new pages it would take ten times as long.
    """
    with suppress(MemoryError):
        return [np.ones(size, np.uint8) for _ in range(count) if size]
    return []


async def prefault(size: int) -> None:
    (await asyncio.to_thread(mapped, size + mmap.PAGESIZE)).clear()
