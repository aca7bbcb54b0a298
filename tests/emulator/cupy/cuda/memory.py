import collections
import operator
import os
import sys

from cuda_emulator import buffers, machine, queues
from cuda_emulator.errors import INVALID_VALUE, MEMORY_ALLOCATION, CUDARuntimeError, OutOfMemoryError

from cupy.cuda.device import Device
from cupy.cuda.stream import get_current_stream

__all__ = ["Memory", "MemoryPointer", "MemoryPool", "OutOfMemoryError", "UnownedMemory", "alloc"]

# A pool's blocks are parts of larger allocations, so an IPC handle does not point at their start.
_POOL_LEAD = 512

_owned = {}  # Address -> (kind of owner, device, size), for memory that has not been dropped.


def _used_bytes(kind):
    device = machine.current_device()
    return sum(
        size for owner, place, size in _owned.copy().values() if place == device and issubclass(owner, kind)
    )


def _free_bytes():
    return machine.memory_bytes() - _used_bytes(_Owner)


class _Owner:
    """Owns a buffer. Once it is dropped, `_release` says for which queued work the buffer lives on."""

    _buffer = None

    def _allocate(self, size, device, lead=0):
        machine.raise_sticky_error()
        self.size, self.ptr = operator.index(size), 0
        if self.size:
            machine.count("allocations")
            self._buffer = buffers.Buffer(self.size, device, lead=lead)
            self.ptr = self._buffer.begin
            _owned[self.ptr] = (type(self), device, self.size)

    def _release(self):
        for queue in queues.all_queues():  # cudaFree and cudaFreeHost wait for every stream.
            queue.keep_until_idle(self._buffer)

    def __del__(self, exiting=sys.is_finalizing):
        if self._buffer and not exiting():
            del _owned[self.ptr]
            self._release()


class Memory(_Owner):
    def __init__(self, size):
        self.device_id = machine.current_device()
        if size > _free_bytes():
            raise CUDARuntimeError(MEMORY_ALLOCATION)
        self._allocate(size, self.device_id)


class _PooledMemory(_Owner):
    def __init__(self, size):
        self._queue = queues.queue_for(get_current_stream().ptr)
        self.device_id, self._allocated_at = self._queue.device, queues.tick()
        self._allocate(size, self.device_id, _POOL_LEAD)

    def _release(self):
        self._queue.keep_until_reused(self._buffer, self._allocated_at)


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        if device_id < 0 and ptr:
            if (buffer := buffers.find(ptr)) is None:
                raise CUDARuntimeError(INVALID_VALUE)
            device_id = buffer.device
        self.ptr, self.size, self._owner = ptr, size, owner
        self.device_id = device_id if device_id >= 0 else machine.current_device()


class MemoryPointer:
    def __init__(self, mem, offset):
        assert mem.ptr != 0 or offset == 0
        self.mem, self.device_id = mem, mem.device_id
        self.ptr = mem.ptr + operator.index(offset)

    @property
    def device(self):
        return Device(self.device_id)

    def __int__(self):
        return self.ptr

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)


class MemoryPool:
    """Keeps a pool's accounts but never reuses a block, so that each one starts poisoned."""

    def __init__(self):
        self._limits = {}
        self._peaks = collections.Counter()

    def malloc(self, size):
        limit = self.get_limit()
        if size > _free_bytes() or 0 < limit < self.used_bytes() + size:
            raise OutOfMemoryError(size, self.total_bytes(), limit)
        memory = _PooledMemory(size)
        self._peaks[memory.device_id] = self.total_bytes()
        return MemoryPointer(memory, 0)

    def used_bytes(self):
        return _used_bytes(_PooledMemory)

    def total_bytes(self):
        return max(self._peaks[machine.current_device()], self.used_bytes())

    def free_all_blocks(self):
        self._peaks[machine.current_device()] = 0

    def set_limit(self, size=None, fraction=None):
        self._limits[machine.current_device()] = size or int((fraction or 0) * machine.memory_bytes())

    def get_limit(self):
        setting = os.environ.get("CUPY_GPU_MEMORY_LIMIT", "0")
        default = float(setting[:-1]) / 100 * machine.memory_bytes() if setting.endswith("%") else setting
        return self._limits.get(machine.current_device(), int(default))


_default_pool = MemoryPool()


def alloc(size):
    return _default_pool.malloc(size)
