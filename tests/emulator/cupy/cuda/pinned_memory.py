import ctypes

from cuda_emulator import buffers

from cupy.cuda.memory import _Owner


class PinnedMemory(_Owner):
    def __init__(self, size, flags=0):
        self._allocate(size, buffers.PINNED)


class _PooledPinnedMemory(PinnedMemory):
    def _release(self):
        """The pinned pool takes a block back at once, even while a copy still needs it."""


class PinnedMemoryPointer:
    def __new__(cls, mem, offset):
        # Before Python 3.12 only a C type can offer the buffer protocol, so each pointer is a ctypes array.
        size = mem.size - offset
        kind = type(cls.__name__, (cls, ctypes.Array), {"_type_": ctypes.c_ubyte, "_length_": size})
        pointer = kind.from_address(mem.ptr + offset)
        pointer.mem, pointer.ptr = mem, mem.ptr + offset
        return pointer

    def __init__(self, mem, offset):
        pass

    def __int__(self):
        return self.ptr

    def size(self):
        return self.mem.size - (self.ptr - self.mem.ptr)


def alloc_pinned_memory(size):
    return PinnedMemoryPointer(_PooledPinnedMemory(size), 0)
