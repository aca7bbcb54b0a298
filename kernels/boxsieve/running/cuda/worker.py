"""One thread's hold on one GPU: its stream, its reused workspace and its pinned staging."""

import math
import os
import weakref
from collections.abc import Sequence
from ctypes import Structure
from typing import Any

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.basics.control import UNATTENDED
from boxsieve.planning.job import View
from boxsieve.planning.plan import Plan, Tensor, signature
from boxsieve.running.cuda import device
from boxsieve.running.cuda.recording import Launch, Recording
from boxsieve.running.cuda.tuning import Tuning

# Larger transfers go through the driver's own staging, so pinned memory stays bounded.
_MOST_PINNED_BYTES = 64 * 2**20
_PINNED_ALIGNMENT = 256
_MOST_CACHED = 64  # Recordings, or tables.


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def address_of(array: Array) -> int:
    return int(array.data.ptr)


def view_of(array: Array, image: int | None, row: int, column: int | None = None) -> View:
    view = Tensor("", *signature(array)).view(image, row, column)
    view.address = address_of(array)
    return view


class Worker:
    """Every method enqueues on `stream`, which must be current. Only `download`, `pace` and `wait` wait.

    A `dedicated` worker has memory that no pool can reuse, and is never asked to wait during a call.
    """

    def __init__(self, index: int, tuning: Tuning, *, dedicated: bool = False) -> None:
        self.index, self.tuning, self.may_wait = index, tuning, not dedicated
        self.allocate = device.allocate_unpooled if dedicated else device.allocate
        self.control, self.ends_waiting = UNATTENDED, False  # Of the present call.
        self.own_stream = self.stream = device.new_stream()
        self.recordings: dict[Plan, Recording] = {}
        self._recording: Recording | None = None  # Until the call does what a replay could not repeat.
        self._kernels: dict[tuple[str, bool], Any] = {}
        self._workspace: dict[str, tuple[device.Memory, int]] = {}
        self._tables: dict[object, Array] = {}
        self._pinned = np.empty(0, np.uint8)
        self._pinned_used = 0
        self._queued_turns = 0.0
        _WORKERS.add(self)

    def follow(self, stream: device.Stream) -> None:
        if stream.ptr != self.stream.ptr:
            self.drop_workspace()  # The old stream may still be using it.
        self.stream, self._queued_turns = stream, 0

    def drop_workspace(self) -> None:
        self._workspace.clear()
        self._tables.clear()
        self._forget_recordings()

    def _forget_recordings(self) -> None:
        self.recordings.clear()
        self._recording = None

    def start_recording(self, recording: Recording) -> None:
        self._recording = recording

    def keep_recording(self, plan: Plan) -> None:
        if self._recording is not None:
            _make_room(self.recordings)
            self.recordings[plan], self._recording = self._recording, None

    def scratch(self, name: str, byte_count: int, *, starts_zeroed: bool = False) -> int:
        """The address of a workspace buffer, which keeps its contents until a call needs a larger one."""
        memory, size = self._workspace.get(name, (None, -1))
        if size < byte_count:
            if self._workspace.pop(name, None):
                self._forget_recordings()
            # A little room, so that slowly growing inputs do not leave the pool a block of every size.
            step = 1 << max(byte_count.bit_length() - 3, 9)
            size = ceil_div(byte_count, step) * step
            memory = self.allocate(size)
            if starts_zeroed:
                device.fill_bytes(memory.ptr, 0, size, self.stream)
            self._workspace[name] = memory, size
        return int(memory.ptr)

    def empty(self, shape: Sequence[int], dtype: Any) -> Array:
        return device.array_at(self.allocate(math.prod(shape) * np.dtype(dtype).itemsize), shape, dtype)

    def fill(self, address: int, value: int, byte_count: int) -> None:
        self._recording = None
        device.fill_bytes(address, value, byte_count, self.stream)

    def launch(self, name: str, blocks: int, threads: int, *arguments: Any, rotated: bool = False) -> None:
        """A Python int is an address or an i64. Other scalars must be NumPy's, of the kernel's type."""
        if not blocks:
            return
        kernel = self._kernels.get((name, rotated))
        if kernel is None:
            kernel = self._kernels[name, rotated] = device.load_kernel(name, rotated, self.tuning, self.index)
        values = tuple([device.by_value(each) if isinstance(each, Structure) else each for each in arguments])
        kernel((blocks,), (threads,), values, stream=self.stream)
        if self._recording is not None:
            self._recording.launches.append(Launch(kernel, blocks, threads, arguments))

    def pace(self, turns: float) -> None:
        """Call before a launch whose worst case is this many of `tuning`'s turns.

        With at most one turn ever queued, a cancellation or Ctrl-C is seen when that turn ends.
        """
        if self.may_wait and self._queued_turns and self._queued_turns + turns > 1:
            self.wait()
            self.control.check_cancelled()
        self._queued_turns += turns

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

    def table(self, table: Array) -> Array:
        """A small host array on the device, to be read only. A stream of frames repeats its photo sizes."""
        key = table.tobytes(), table.shape, table.dtype
        if key not in self._tables:
            _make_room(self._tables)
            self._tables[key] = self.upload([table], pinned=False)
        return self._tables[key]

    def download(self, address: int, shape: Sequence[int], dtype: Any) -> Array:
        array = np.empty(shape, dtype)
        staged = self._stage(array.nbytes)
        target = array if staged is None else np.ndarray(shape, dtype, staged)
        device.copy_to_host(target.ctypes.data, address, array.nbytes, self.stream)
        self.wait()
        self.control.check_cancelled()
        if staged is not None:
            np.copyto(array, target)
        return array

    def wait(self) -> None:
        self.stream.synchronize()
        self._pinned_used, self._queued_turns, self._recording = 0, 0, None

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


def _make_room(cache: dict[Any, Any]) -> None:
    if len(cache) >= _MOST_CACHED:
        del cache[next(iter(cache))]


# A fork ends the child's other threads, and freeing their workers there would call CUDA.
_WORKERS: weakref.WeakSet[Worker] = weakref.WeakSet()
_held_across_fork: list[Worker] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _held_across_fork.extend(_WORKERS), after_in_parent=_held_across_fork.clear
    )
