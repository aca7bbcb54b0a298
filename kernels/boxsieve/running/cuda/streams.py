"""Which stream a call on device input runs on, by the libraries that own its tensors."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from boxsieve.basics.arrays import is_torch_tensor
from boxsieve.running.cuda import device

# Bits of a set of owners beside CuPy. Of any other library, nothing is known but what DLPack says.
TORCH, OTHER = 1, 2


def owners_of(arguments: Iterable[Any]) -> int:
    """An argument is a tensor, or a mapping, list or tuple of arguments."""
    owners = 0
    for argument in arguments:
        if isinstance(argument, (device.DeviceArray, np.ndarray)):
            continue
        if is_torch_tensor(argument):
            owners |= TORCH * argument.is_cuda
        elif isinstance(argument, Mapping | list | tuple):
            owners |= owners_of(argument.values() if isinstance(argument, Mapping) else argument)
        elif hasattr(argument, "__dlpack__"):
            owners |= OTHER
    return owners


def torch_stream(index: int) -> device.Stream:
    return device.foreign_stream(sys.modules["torch"].cuda.current_stream(index).cuda_stream, index)


def order(stream: device.Stream, *, after: Iterable[device.Stream | None]) -> None:
    """The host does not wait."""
    for other in {each.ptr: each for each in after if each is not None and each.ptr != stream.ptr}.values():
        stream.wait_event(other.record(device.new_event()))


def import_tensor(value: Any, index: int) -> Any:
    """Without a copy. The device's current stream waits for whatever is writing the tensor."""
    if not is_torch_tensor(value):
        with device.OnDevice(index):
            return device.from_dlpack(value)
    # torch exports only from its current device, which is not CUDA's while that GPU has no context.
    with sys.modules["torch"].cuda.device(index), device.OnDevice(index):
        device.refuse_capture(torch_stream(index))  # That wait would break the capture.
        return device.from_dlpack(value)
