"""The client's dealings with a GPU. CuPy is loaded only for input that is on one."""

from functools import partial
from typing import Any

import numpy as np

from boxsieve import Detections
from boxsieve.engine import cuda_device

Array = Any
"""Of NumPy or CuPy."""


def gpu_of(array: Array) -> int | None:
    """The index of its GPU, or None on the host."""
    return None if isinstance(array, np.ndarray) else array.device.id


def to_host(array: Array) -> Array:
    return array if gpu_of(array) is None else array.get()


def allocate_shared(size: int, gpu: int) -> tuple[Array, bytes, int]:
    """Device bytes, an IPC handle to their allocation, and their offset in it."""
    device = cuda_device()
    with device.OnDevice(gpu):
        memory = device.array_at(device.allocate(size), (size,), np.uint8)
        handle, offset, _ = device.export_memory(memory)
        return memory, handle, offset


def copy_into(memory: Array, array: Array) -> Array:
    """Waits for the copy, since the server's streams know nothing of ours."""
    device = cuda_device()
    with device.OnDevice(array.device.id):
        copy = device.array_at(memory.data, array.shape, array.dtype)
        if not array.flags.c_contiguous:  # CuPy compiles a kernel for such a copy.
            device.load_nvrtc()
        copy[...] = array
        device.current_stream().synchronize()
    return copy


def to_device(gpu: int, value: Any) -> Any:
    """A contiguous host array, a tuple of them or `Detections`, on a GPU's current stream."""
    if isinstance(value, Detections):
        return value.map_arrays(partial(to_device, gpu))
    if isinstance(value, tuple):
        return tuple(to_device(gpu, array) for array in value)
    device = cuda_device()
    with device.OnDevice(gpu):
        memory = device.allocate(value.nbytes)
        device.copy_to_device(memory.ptr, value.ctypes.data, value.nbytes, device.current_stream())
        return device.array_at(memory, value.shape, value.dtype)
