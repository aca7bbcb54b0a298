"""Device and pinned memory: host mappings that the runtime lets kernels reach, to the byte."""

import ctypes
import mmap
import weakref

from cuda_emulator.build import runtime
from cuda_emulator.errors import ILLEGAL_ADDRESS, DeviceFault

POISON = 0x7B
PINNED = -1  # In place of a device number.
# Unused addresses after each buffer, so that an overrun does not land in the next one.
GAP_BYTES = 1 << 20

_live = weakref.WeakValueDictionary()


class Buffer:
    """`size` bytes at `begin`, `lead` bytes into the allocation at `base`. Freed with this object."""

    def __init__(self, size, device, *, lead=0):
        records_at = (lead + size + GAP_BYTES) // 8 * 8  # Of each word's use: see blocks.h.
        self._mapping = mmap.mmap(-1, records_at + 2 * size + 8, flags=mmap.MAP_PRIVATE)
        self._set_buffer = runtime().emulator_set_buffer
        self.base = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping))
        self.begin, self.end = self.base + lead, self.base + lead + size
        self.size, self.device = size, device
        self.imported, self.ipc_handle = False, None
        self.is_copy_target = False  # If so, a change in it need not be the host's doing.
        ctypes.memset(self.base, POISON, lead + size)
        self._set_buffer(self.begin, self.end, device, self.base + records_at)
        _live[self.begin] = self

    def __del__(self):
        if hasattr(self, "end"):
            self._set_buffer(self.begin, self.end, self.device, 0)


def find(address):
    """The buffer whose allocation holds `address` or ends there, or None."""
    for probe in (address, address - 1):
        buffer = _live.get(runtime().emulator_find_buffer(probe))
        if buffer is not None and buffer.base <= address <= buffer.end:
            return buffer
    return None


def holding(address, size):
    """The buffer that holds all `size` bytes at `address`, or None."""
    buffer = find(address)
    return buffer if buffer is not None and buffer.begin <= address <= buffer.end - size else None


def require_live(address, size):
    buffer = holding(address, size)
    if buffer is None:
        raise DeviceFault(ILLEGAL_ADDRESS, f"the {size} bytes at {address:#x} are freed or out of bounds")
    return buffer
