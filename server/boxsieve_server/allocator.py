"""Tuning of the C allocator. For the server's own process only: a library must leave its host's alone."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4


def keep_freed_memory() -> None:
    """Have glibc reuse large buffers. Mapping each afresh costs thousands of page faults a frame."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)  # The most that glibc accepts.
    mallopt(_M_MMAP_MAX, 0)  # Covers batches larger than that.
    mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)
