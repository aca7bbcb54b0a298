"""The client's dealings with a GPU. Importing this loads CuPy, so it waits for input that is on one."""

from functools import partial
from typing import Any

import numpy as np

from boxsieve import Detections
from boxsieve.engine import Array, cuda_device

device = cuda_device()


def allocate_shared(size: int, device_index: int) -> tuple[Array, bytes, int]:
    """Device bytes, an IPC handle to their allocation, and their offset in it."""
    with device.OnDevice(device_index):
        memory = device.array_at(device.allocate(size), (size,), np.uint8)
        handle, offset, _ = device.export_memory(memory)
        return memory, handle, offset


def copy_into(memory: Array, array: Array) -> Array:
    """Waits for the copy, since the server's streams know nothing of ours."""
    with device.OnDevice(array.device.id):
        copy = device.array_at(memory.data, array.shape, array.dtype)
        copy[...] = array
        device.current_stream().synchronize()
    return copy


def to_device(device_index: int, result: Any) -> Any:
    """A host array, a tuple of them or `Detections`, on a GPU's current stream."""
    if isinstance(result, Detections):
        return result.map_arrays(partial(to_device, device_index))
    if isinstance(result, tuple):
        return tuple(to_device(device_index, array) for array in result)
    with device.OnDevice(device_index):
        memory = device.allocate(result.nbytes)
        device.copy_to_device(memory.ptr, result.ctypes.data, result.nbytes, device.current_stream())
        return device.array_at(memory, result.shape, result.dtype)
