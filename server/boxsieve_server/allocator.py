"""Tuning of the C allocator. For the server's own process only: a library must leave its host's alone."""

import asyncio
import ctypes
import mmap
import os

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_MADV_POPULATE_WRITE = 23
_PREFAULT_STEP_BYTES = 4 * 2**20  # During a step, no other thread can map memory.

_statm = os.open("/proc/self/statm", os.O_RDONLY)
_libc = ctypes.CDLL(None)
_libc.malloc.argtypes, _libc.malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
_libc.free.argtypes = [ctypes.c_void_p]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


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


async def prefault(size: int) -> None:
    """Have another thread map the pages that the next large allocations will get.

    gRPC copies each message on the event loop, and a copy into new pages takes ten times as long.
    """

    def populate(start: int) -> None:
        for offset in range(0, size, _PREFAULT_STEP_BYTES):
            _libc.madvise(start + offset, min(size - offset, _PREFAULT_STEP_BYTES), _MADV_POPULATE_WRITE)

    if size and (address := _libc.malloc(size)):
        _libc.free(address)  # Populating changes no contents, so the pages may be in use again meanwhile.
        await asyncio.to_thread(populate, address - address % mmap.PAGESIZE)
