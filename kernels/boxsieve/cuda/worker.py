"""One thread's hold on one GPU: its stream, its reused workspace and its pinned staging."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from boxsieve.arrays import Array
from boxsieve.control import UNATTENDED
from boxsieve.cuda import device
from boxsieve.cuda.tuning import Tuning
from boxsieve.planning.job import View
from boxsieve.planning.plan import Tensor, signature

# Larger transfers go through the driver's own staging, so pinned memory stays bounded.
_MOST_PINNED_BYTES = 64 * 2**20
_PINNED_ALIGNMENT = 256


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def address_of(array: Array) -> int:
    return int(array.data.ptr)


def view_of(array: Array, image: int | None, row: int, column: int | None = None) -> View:
    view = Tensor("", *signature(array)).view(image, row, column)
    view.address = address_of(array)
    return view


class Worker:
    """Every method enqueues on `stream`, which must be current. Only the downloads wait."""

    may_wait = True
    """Whether a plan with a width may download, to learn how little it has to launch."""

    def __init__(self, index: int, tuning: Tuning) -> None:
        self.index = index
        self.tuning = tuning
        self.control = UNATTENDED  # The present call's.
        self.own_stream = self.stream = device.new_stream()
        self._kernels: dict[tuple[str, bool], Any] = {}
        self._workspace: dict[str, tuple[device.Memory, int]] = {}
        self._pinned = np.empty(0, np.uint8)
        self._pinned_used = 0

    def follow(self, stream: device.Stream) -> None:
        if stream.ptr != self.stream.ptr:
            self.drop_workspace()  # The old stream may still be using it.
        self.stream = stream

    def drop_workspace(self) -> None:
        self._workspace.clear()

    def scratch(self, name: str, byte_count: int, *, starts_zeroed: bool = False) -> int:
        """The address of a workspace buffer, which keeps its contents until a call needs a larger one."""
        memory, size = self._workspace.get(name, (None, -1))
        if size < byte_count:
            self._workspace.pop(name, None)
            # A little room, so that slowly growing inputs do not leave the pool a block of every size.
            step = 1 << max(byte_count.bit_length() - 3, 9)
            size = ceil_div(byte_count, step) * step
            memory = device.allocate(size)
            if starts_zeroed:
                self.fill(memory.ptr, 0, size)
            self._workspace[name] = memory, size
        return int(memory.ptr)

    def empty(self, shape: Sequence[int], dtype: Any) -> Array:
        return device.array_at(device.allocate(math.prod(shape) * np.dtype(dtype).itemsize), shape, dtype)

    def fill(self, address: int, value: int, byte_count: int) -> None:
        device.fill_bytes(address, value, byte_count, self.stream)

    def launch(self, name: str, blocks: int, threads: int, *arguments: Any, rotated: bool = False) -> None:
        """A Python int is an address or an i64. Other scalars must be NumPy's, of the kernel's type."""
        if not blocks:
            return
        kernel = self._kernels.get((name, rotated))
        if kernel is None:
            kernel = self._kernels[name, rotated] = device.load_kernel(name, rotated, self.tuning, self.index)
        kernel((blocks,), (threads,), tuple([_as_argument(argument) for argument in arguments]))

    def launch_per_item(
        self, name: str, image_count: int, item_count: int, *arguments: Any, rotated: bool = False
    ) -> None:
        """Launch at least `item_count` threads for each image."""
        threads = self.tuning.threads
        self.launch(name, image_count * ceil_div(item_count, threads), threads, *arguments, rotated=rotated)

    def upload(self, parts: Sequence[Array], *, pinned: bool) -> Array:
        """Host arrays of one shape, joined along the first axis. Each travels while the next is staged.

        Pinned staging is only for calls that end by waiting, since it is reused after the next wait.
        """
        first = parts[0]
        shape = (len(parts) * len(first), *first.shape[1:]) if len(parts) > 1 else first.shape
        placed = self.empty(shape, first.dtype)
        for position, part in enumerate(parts):
            staged = self._stage(part.nbytes) if pinned else None
            if staged is None:
                staged = np.ascontiguousarray(part)
            else:
                np.copyto(np.ndarray(part.shape, part.dtype, staged), part)
            target = address_of(placed) + position * part.nbytes
            device.copy_to_device(target, staged.ctypes.data, part.nbytes, self.stream)
        return placed

    def download(self, address: int, shape: Sequence[int], dtype: Any) -> Array:
        array = np.empty(shape, dtype)
        staged = self._stage(array.nbytes)
        target = array if staged is None else np.ndarray(shape, dtype, staged)
        device.copy_to_host(target.ctypes.data, address, array.nbytes, self.stream)
        self.wait()
        if staged is not None:
            np.copyto(array, target)
        return array

    def wait(self) -> None:
        self.stream.synchronize()
        self._pinned_used = 0

    def wait_for_staging(self) -> None:
        if self._pinned_used:
            self.wait()

    def _stage(self, byte_count: int) -> Array | None:
        """Pinned bytes that are ours until the next wait, or None if that many are not worth pinning."""
        if not 0 < byte_count <= _MOST_PINNED_BYTES:
            return None
        size = ceil_div(byte_count, _PINNED_ALIGNMENT) * _PINNED_ALIGNMENT
        needed = self._pinned_used + size
        if needed > len(self._pinned):
            self.wait_for_staging()
            if len(self._pinned) < _MOST_PINNED_BYTES:
                self._pinned = device.allocate_pinned(min(1 << needed.bit_length(), _MOST_PINNED_BYTES))
        start = self._pinned_used
        self._pinned_used += size
        return self._pinned[start : start + byte_count]


def _as_argument(argument: Any) -> Any:
    if type(argument) is int:
        return np.int64(argument)
    return device.by_value(argument) if isinstance(argument, ctypes.Structure) else argument
