"""The client's dealings with a GPU. Importing this loads CuPy, so it waits for input that is on one."""

from typing import Any

import numpy as np

from boxsieve import Detections
from boxsieve.cuda import device
from boxsieve.detections import Array


def allocate_shared(size: int, device_index: int) -> tuple[Array, bytes, int]:
    """Device bytes, an IPC handle to their allocation, and their offset in it."""
    previous = device.use_device(device_index)
    try:
        memory = device.array_at(device.allocate(size), (size,), np.uint8)
        handle, offset, _ = device.export_memory(memory)
        return memory, handle, offset
    finally:
        device.use_device(previous)


def copy_into(memory: Array, array: Array) -> Array:
    """Waits for the copy, since the server's streams know nothing of ours."""
    with array.device:
        copy = device.array_at(memory.data, array.shape, array.dtype)
        copy[...] = array
        device.current_stream().synchronize()
    return copy


def to_device(gpu: Any, result: Any) -> Any:
    """A host array, a tuple of them or `Detections`, on the current stream of a CuPy device."""
    if isinstance(result, Detections):
        return Detections(**{name: to_device(gpu, array) for name, array in vars(result).items()})
    if isinstance(result, tuple):
        return tuple(to_device(gpu, array) for array in result)
    with gpu:
        memory = device.allocate(result.nbytes)
        device.copy_to_device(memory.ptr, result.ctypes.data, result.nbytes, device.current_stream())
        return device.array_at(memory, result.shape, result.dtype)
