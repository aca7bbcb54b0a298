"""A request's work, free of any protocol: what a servicer gives the batcher."""

import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxsieve import Head, InvalidInput, Options
from boxsieve.engine import Call, prepare
from boxsieve_server.regions.memory import SharedTensor

Inputs = Mapping[str, NDArray[Any] | SharedTensor]

# A job runs inline, on the event loop, if its worst case takes about as long as receiving it did, or is tiny.
_INLINE_BYTES, INLINE_RESULT_BYTES = 10 * 2**20, 128 * 2**10
_INLINE_WORK, _INLINE_WORK_PER_BYTE = 500_000, 2
# The server's own work on an image: reading its photo's size, or writing its counts, names and masks.
IMAGE_WORK = 2000

CheckSize = Callable[[int], None]
"""Raises if a reply of that many bytes may not be made."""


class Timing(NamedTuple):
    queue_seconds: float
    compute_seconds: float


@dataclass(slots=True)
class Computation:
    """What every kind of job has.

    Attributes:
        inputs: The request's tensors, by name.
        reply: Serializes the result, in the thread that computed it.
        model: The configured model that it names, or "".
        nbytes: The size of the inputs.
        copied_bytes: The size of those in host regions, which may be copied in.
        device: The one back end that can reach the inputs, or None for any.
        decoding_work: What making a call of its request takes, in the units of a call's work.
        spare_bytes: What it may allocate, for those copies, its workspace and its result.
        workspace_bytes: What the kernels may take of the host's memory, once its cost is known.
        message_bytes, result_bytes: The sizes of what protobuf has to copy, where they are large.
        region_seconds: The time spent reading them from regions.
        max_queue_seconds: The longest wait after which its sender still wants it.
        sent_at: When it was sent, by the sender's clock, if it has such a limit.
    """

    inputs: Inputs
    reply: Callable[[Any, Timing, CheckSize], bytes]
    model: str = field(default="", kw_only=True)
    decoding_work: int = field(default=0, kw_only=True)
    spare_bytes: int = field(init=False, default=sys.maxsize)
    nbytes: int = field(init=False)
    copied_bytes: int = field(init=False, default=0)
    workspace_bytes: int = field(init=False, default=0)
    message_bytes: int = field(init=False, default=0)
    result_bytes: int = field(init=False, default=0)
    device: str | None = field(init=False)
    region_seconds: float = field(init=False, default=0.0)
    max_queue_seconds: float = field(init=False, default=math.inf)
    sent_at: float | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.nbytes, self.device = 0, None
        for tensor in self.inputs.values():
            self.nbytes += tensor.nbytes
            if not isinstance(tensor, SharedTensor):
                continue
            if not (device := tensor.region.device):
                self.copied_bytes += tensor.nbytes
            elif self.device in (None, device):
                self.device = device
            else:
                raise InvalidInput(f"the inputs must be on one GPU, got {self.device} and {device}")

    def prepare(self, borrowed: ExitStack) -> Call:
        raise NotImplementedError

    def inline_call(self) -> Call | None:
        """The call, if the CPU had better do it at once than wake a thread for it."""
        return None

    def least_work(self) -> int:
        """What is known of its work before it is prepared."""
        return self.decoding_work + sum(math.prod(tensor.shape) for tensor in self.inputs.values())

    def arrays(self, borrowed: ExitStack) -> dict[str, Any]:
        """The inputs, with their regions borrowed until `borrowed` closes."""
        arrays = dict(self.inputs)
        for name, tensor in self.inputs.items():
            if isinstance(tensor, SharedTensor):
                began = time.perf_counter()
                borrowed.enter_context(tensor.region.borrowed())
                arrays[name] = tensor.region.read(tensor)
                self.region_seconds += time.perf_counter() - began
        return arrays


@dataclass(slots=True)
class LibraryCall(Computation):
    """Any library call. It runs alone; `prepare_call` is given the arrays."""

    prepare_call: Callable[[dict[str, Any]], Call]

    def prepare(self, borrowed: ExitStack) -> Call:
        return self.prepare_call(self.arrays(borrowed))


@dataclass(slots=True)
class Postprocessing(Computation):
    """Can share a launch with others. Its result is host `Detections`.

    A layout's only input may be named "".
    """

    head: Head
    options: Options
    image_sizes: Sequence[tuple[int, int]] | None = None
    row_subset: tuple[NDArray[Any], int] | None = None  # The rows' numbers, and how many the whole has.
    _request: Call | None = field(init=False, default=None)

    def prepare(self, borrowed: ExitStack) -> Call:
        return self._request or self._prepare_in_place() or self._prepare(self.arrays(borrowed))

    def inline_call(self) -> Call | None:
        """Raises `InvalidInput`."""
        if self.nbytes > _INLINE_BYTES or self.decoding_work > _INLINE_WORK:
            return None
        self._request = self._prepare_in_place()
        if not self._request:
            return None
        cost, most_work = self._request.cost, max(_INLINE_WORK, _INLINE_WORK_PER_BYTE * self.nbytes)
        work = cost.work + IMAGE_WORK * cost.image_count
        return self._request if cost.result_bytes <= INLINE_RESULT_BYTES and work <= most_work else None

    def _prepare_in_place(self) -> Call | None:
        """None unless every input is in the message or in a mapped region."""
        arrays = dict(self.inputs)
        for name, tensor in self.inputs.items():
            if isinstance(tensor, SharedTensor):
                if not (mapping := tensor.region.mapping):
                    return None
                arrays[name] = np.ndarray(tensor.shape, tensor.dtype, mapping, tensor.offset)
        return self._prepare(arrays, is_shared=self.copied_bytes > 0)

    def _prepare(self, arrays: Mapping[str, Any], is_shared: bool = False) -> Call:
        lone = arrays.get("", arrays.get("output", arrays)) if len(arrays) == 1 else arrays
        sizes, subset = self.image_sizes, self.row_subset
        return prepare(
            lone, self.head, self.options, image_sizes=sizes, row_subset=subset, is_shared=is_shared
        )
