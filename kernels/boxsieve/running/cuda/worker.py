"""A workspace on one GPU: its reused buffers, its pinned staging, and the launches that it has recorded."""

import math
import os
import weakref
from collections.abc import Callable, Sequence
from ctypes import Structure, sizeof
from typing import Any, NamedTuple

import numpy as np

from boxsieve.basics.arrays import Array, DeviceView
from boxsieve.basics.control import UNATTENDED
from boxsieve.planning.job import View
from boxsieve.planning.plan import Plan, Tensor, signature
from boxsieve.running.cuda import device
from boxsieve.running.cuda.pacing import MOST_QUEUED_SECONDS
from boxsieve.running.cuda.structs import Words
from boxsieve.running.cuda.tuning import Tuning

# Larger transfers go through the driver's own staging, so pinned memory stays bounded.
_MOST_PINNED_BYTES = 64 * 2**20
_PINNED_ALIGNMENT = 256
_MOST_RECORDINGS = 256
_WORDS_BYTES = sizeof(Words)
_LEAST_TABLE_BYTES = 2**14  # Growing a buffer costs the recordings.


class Launch(NamedTuple):
    kernel: Any
    blocks: int
    threads: int
    arguments: tuple[Any, ...]  # As for `Worker.launch`. A replay reads the structs as they then are.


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

    Attributes:
        may_wait: If not, a call neither waits nor copies, so that a graph can capture it.
        recorded: The launches of the program that is running, until it does what a replay could not repeat.
        readers: Streams other than its own on which callers may still be reading its results, by address.
    """

    def __init__(
        self, index: int, tuning: Tuning, allocate: Callable[[int], device.Memory], *, may_wait: bool
    ) -> None:
        self.index, self.tuning, self.allocate, self.may_wait = index, tuning, allocate, may_wait
        self.control, self.ends_waiting = UNATTENDED, False  # Of the present call.
        self.stream: device.Stream = None
        self.readers: dict[int, device.Stream] = {}
        self.was_captured = False
        self.recordings: dict[Plan, Any] = {}
        self.recorded: list[Launch] | None = None
        self.queued_seconds = 0.0
        self._kernels: dict[tuple[str, bool], Any] = {}
        self._buffers: dict[str, tuple[device.Memory, int]] = {}
        self._zeroed: set[str] = set()
        self._tables: dict[str, tuple[bytes, DeviceView]] = {}
        self._pinned, self._pinned_address, self._pinned_used = np.empty(0, np.uint8), 0, 0
        _WORKERS.add(self)

    def recover(self) -> None:
        """After a call that stopped halfway. Memory that a graph may name stays, and the rest is freed."""
        if self.may_wait:
            self._buffers.clear()
            self.recordings.clear()
        self._tables.clear()
        self.recorded = None
        for name in self._zeroed & self._buffers.keys():
            self.fill(self._buffers[name][0].ptr, 0, self._buffers[name][1])

    def keep_recording(self, plan: Plan, recording: Any) -> None:
        if self.recorded is not None:
            if len(self.recordings) >= _MOST_RECORDINGS:
                del self.recordings[next(iter(self.recordings))]
            self.recordings[plan], self.recorded = recording, None

    def scratch(self, name: str, byte_count: int, *, starts_zeroed: bool = False) -> int:
        """The address of a workspace buffer, which keeps its contents until a call needs a larger one."""
        memory, size = self._buffers.get(name, (None, -1))
        if size < byte_count:
            if self._buffers.pop(name, None):
                self.recordings.clear()
                self.recorded = None
            # A little room, so that slowly growing inputs do not leave the pool a block of every size.
            step = 1 << max(byte_count.bit_length() - 3, 9)
            size = ceil_div(byte_count, step) * step
            memory = self.allocate(size)
            if starts_zeroed:
                self._zeroed.add(name)
                device.fill_bytes(memory.ptr, 0, size, self.stream)
            self._buffers[name] = memory, size
        return int(memory.ptr)

    def empty(self, shape: Sequence[int], dtype: Any) -> Array:
        return device.array_at(self.allocate(math.prod(shape) * np.dtype(dtype).itemsize), shape, dtype)

    def fill(self, address: int, value: int, byte_count: int) -> None:
        self.recorded = None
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
        if self.recorded is not None:
            self.recorded.append(Launch(kernel, blocks, threads, arguments))

    def pace(self, seconds: float) -> None:
        """Call before a launch that may take this long, so that little is ever queued."""
        if self.may_wait and self.queued_seconds and self.queued_seconds + seconds > MOST_QUEUED_SECONDS:
            self.wait()
            self.control.check_cancelled()
        self.queued_seconds += seconds

    def launch_per_item(
        self, name: str, image_count: int, item_count: int, *arguments: Any, rotated: bool = False
    ) -> None:
        """Launch at least `item_count` threads for each image."""
        threads = self.tuning.threads
        self.launch(name, image_count * ceil_div(item_count, threads), threads, *arguments, rotated=rotated)

    def upload(self, parts: Sequence[Array]) -> DeviceView:
        """Host arrays of one shape, joined along the first axis. Each travels while the next is staged."""
        first = parts[0]
        shape = (len(parts) * len(first), *first.shape[1:]) if len(parts) > 1 else first.shape
        # A transposed view travels as it lies, several times faster.
        strides = (
            first.strides if len(parts) == 1 and _has_no_gaps(first) else _c_strides(shape, first.itemsize)
        )
        memory = self.allocate(len(parts) * first.nbytes)
        for position, part in enumerate(parts):
            # Pinned staging is reused after the next wait. The caller's own memory may be pinned too, and
            # the driver would then read it only when the stream gets there.
            staged, address = (self.ends_waiting and self._stage(part.nbytes)) or _pageable(part.nbytes)
            np.copyto(np.ndarray(part.shape, part.dtype, staged, 0, strides if part.size else None), part)
            device.copy_to_device(memory.ptr + position * part.nbytes, address, part.nbytes, self.stream)
        return DeviceView(shape, strides, first.dtype, memory)

    def constant(self, table: Array) -> DeviceView:
        """A small C-ordered host array, in device memory of its own."""
        placed = DeviceView(*signature(table), self.allocate(table.nbytes))
        self._write(placed.data.ptr, table.tobytes())
        return placed

    def table(self, name: str, table: Array) -> DeviceView:
        """As `constant`, in a buffer that keeps it. A stream of frames repeats its photo sizes."""
        contents, (written, placed) = table.tobytes(), self._tables.get(name, (None, None))
        if (
            placed is None or contents != written or self.was_captured
        ):  # A graph writes its own at each replay.
            if placed is None or placed.nbytes != table.nbytes:
                self.scratch(name, max(table.nbytes, _LEAST_TABLE_BYTES))
                placed = DeviceView(*signature(table), self._buffers[name][0])
            self._write(placed.data.ptr, contents)
            self._tables[name] = contents, placed
        return placed

    def _write(self, address: int, contents: bytes) -> None:
        if self.may_wait:
            return device.copy_to_device(
                address, np.frombuffer(contents, np.uint8).ctypes.data, len(contents), self.stream
            )
        # As kernel arguments, which a graph keeps. Of a copy it would keep only the host's address.
        for start in range(0, len(contents), _WORDS_BYTES):
            part = contents[start : start + _WORDS_BYTES]
            self.launch(
                "write_words",
                1,
                len(part) // 4,
                Words.from_buffer_copy(part.ljust(_WORDS_BYTES)),
                address + start,
            )
        return None

    def download(self, address: int, shape: Sequence[int], dtype: Any, into: Array | None = None) -> Array:
        array = np.empty(shape, dtype) if into is None else into
        staged, target = self._stage(array.nbytes) or (None, array.ctypes.data)
        device.copy_to_host(target, address, array.nbytes, self.stream)
        self.wait()
        self.control.check_cancelled()
        if staged is not None:
            np.copyto(array, np.ndarray(shape, dtype, staged))
        return array

    def wait(self) -> None:
        self.stream.synchronize()
        self._pinned_used, self.queued_seconds, self.recorded = 0, 0, None

    def wait_for_staging(self) -> None:
        if self._pinned_used:
            self.wait()

    def _stage(self, byte_count: int) -> tuple[Array, int] | None:
        """Pinned bytes, ours until the next wait, and their address; None if too many."""
        if not 0 < byte_count <= _MOST_PINNED_BYTES:
            return None
        size = ceil_div(byte_count, _PINNED_ALIGNMENT) * _PINNED_ALIGNMENT
        needed = self._pinned_used + size
        if needed > len(self._pinned):
            self.wait_for_staging()
            if len(self._pinned) < _MOST_PINNED_BYTES:
                self._pinned = device.allocate_pinned(min(1 << needed.bit_length(), _MOST_PINNED_BYTES))
                self._pinned_address = self._pinned.ctypes.data
        start = self._pinned_used
        self._pinned_used += size
        return self._pinned[start : start + byte_count], self._pinned_address + start


def _pageable(byte_count: int) -> tuple[Array, int]:
    memory = np.empty(byte_count, np.uint8)
    return memory, memory.ctypes.data


def _has_no_gaps(array: Array) -> bool:
    return bool(
        array.flags.c_contiguous or array.transpose(np.argsort(array.strides)[::-1]).flags.c_contiguous
    )


def _c_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


# A fork ends the child's other threads, and freeing their workers there would call CUDA.
_WORKERS: weakref.WeakSet[Worker] = weakref.WeakSet()
_held_across_fork: list[Worker] = []
os.register_at_fork(
    before=lambda: _held_across_fork.extend(_WORKERS), after_in_parent=_held_across_fork.clear
)
