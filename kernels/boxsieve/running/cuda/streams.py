"""Which stream a call on device input runs on, by the libraries that own its tensors."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from boxsieve.basics.arrays import is_torch_tensor
from boxsieve.running.cuda import device

# Bits of a set of owners. Of any other library, nothing is known but what DLPack says.
CUPY, TORCH, OTHER = 1, 2, 4


def owner_of(value: Any) -> int:
    """0 for what is no tensor, or NumPy's."""
    if isinstance(value, device.DeviceArray):
        return CUPY
    if is_torch_tensor(value) and value.is_cuda:
        return TORCH
    return OTHER if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray) else 0


def owners_of(arguments: Iterable[Any]) -> int:
    """An argument is a tensor, or a mapping, list or tuple of arguments."""
    owners = 0
    for argument in arguments:
        if owner := owner_of(argument):
            owners |= owner
        elif isinstance(argument, Mapping | list | tuple):
            values = argument.values() if isinstance(argument, Mapping) else argument
            owners |= owners_of(values)
    return owners


def torch_stream(index: int) -> device.Stream:
    return device.foreign_stream(sys.modules["torch"].cuda.current_stream(index).cuda_stream, index)


def order(stream: device.Stream, *, after: device.Stream) -> None:
    """The host does not wait."""
    if stream.ptr != after.ptr:
        stream.wait_event(after.record(device.new_event()))


def import_tensor(value: Any, index: int) -> Any:
    """Without a copy. The device's current stream waits for whatever is writing the tensor."""
    if isinstance(value, device.DeviceArray):
        return value
    with device.OnDevice(index):
        if is_torch_tensor(value):
            device.refuse_capture(torch_stream(index))  # That wait would break the capture.
        return device.from_dlpack(value)
