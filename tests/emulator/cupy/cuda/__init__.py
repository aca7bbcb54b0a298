from cupy.cuda import compiler, driver, memory, nvrtc, runtime
from cupy.cuda.device import Device
from cupy.cuda.memory import Memory, MemoryPointer, UnownedMemory, alloc
from cupy.cuda.pinned_memory import PinnedMemory, PinnedMemoryPointer, alloc_pinned_memory
from cupy.cuda.stream import Event, Stream, get_current_stream

__all__ = [
    "Device",
    "Event",
    "Memory",
    "MemoryPointer",
    "PinnedMemory",
    "PinnedMemoryPointer",
    "Stream",
    "UnownedMemory",
    "alloc",
    "alloc_pinned_memory",
    "compiler",
    "driver",
    "get_current_stream",
    "memory",
    "nvrtc",
    "runtime",
]
