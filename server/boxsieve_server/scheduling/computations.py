"""A request's work, free of any protocol: what a servicer gives the batcher."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from boxsieve import Head, InvalidInput, Options
from boxsieve.engine import Array, Call, Request, RowSubset, prepare
from boxsieve_server.regions.memory import SharedTensor

Inputs = Mapping[str, NDArray[Any] | SharedTensor]

# A job is slight if its worst case takes about as long as receiving it did, or is tiny anyway.
_SLIGHT_BYTES, _SLIGHT_RESULT_BYTES = 10 * 2**20, 128 * 2**10
_SLIGHT_WORK, _SLIGHT_WORK_PER_BYTE = 500_000, 2
_DETECTION_BYTES = 28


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
        device: The one back end that can reach the inputs, or None for any.
        region_seconds: The time spent reading them from regions.
        max_queue_seconds: The longest wait after which its sender still wants it.
        sent_at: When it was sent, by the sender's clock, if it has such a limit.
        on_long: Called on the event loop if the job joins a lane for long ones.
    """

    inputs: Inputs
    reply: Callable[[Any, Timing], bytes]
    model: str = field(default="", kw_only=True)
    nbytes: int = field(init=False)
    device: str | None = field(init=False)
    region_seconds: float = field(init=False, default=0.0)
    max_queue_seconds: float = field(init=False, default=math.inf)
    sent_at: float | None = field(init=False, default=None)
    on_long: Callable[[], None] = field(init=False, default=lambda: None)

    def __post_init__(self) -> None:
        self.nbytes, self.device = 0, None
        for tensor in self.inputs.values():
            self.nbytes += tensor.nbytes
            if isinstance(tensor, SharedTensor) and (device := tensor.region.device):
                if self.device not in (None, device):
                    raise InvalidInput(f"the inputs must be on one GPU, got {self.device} and {device}")
                self.device = device

    def prepare(self, borrowed: ExitStack) -> Call:
        raise NotImplementedError

    def slight_call(self) -> Call | None:
        """The call, if the CPU had better do it at once than wake a thread for it."""
        return None

    def value_count(self) -> int:
        return sum(math.prod(tensor.shape) for tensor in self.inputs.values())

    def likely_reply_bytes(self) -> int:
        """A generous estimate, from shapes alone. Only streams ask, and they carry only `Postprocessing`."""
        return 0

    def arrays(self, borrowed: ExitStack) -> dict[str, Array]:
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

    prepare_call: Callable[[dict[str, Array]], Call]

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
    row_subset: RowSubset | None = None
    _request: Request | None = field(init=False, default=None)

    def prepare(self, borrowed: ExitStack) -> Request:
        return self._request or self._prepare(self.arrays(borrowed))

    def slight_call(self) -> Request | None:
        """Raises `InvalidInput`."""
        if self.nbytes > _SLIGHT_BYTES or SharedTensor in map(type, self.inputs.values()):
            return None
        self._request = self._prepare(self.inputs)
        cost, most_work = self._request.cost, max(_SLIGHT_WORK, _SLIGHT_WORK_PER_BYTE * self.nbytes)
        is_slight = cost.result_bytes <= _SLIGHT_RESULT_BYTES and cost.work <= most_work
        return self._request if is_slight else None

    def likely_reply_bytes(self) -> int:
        shape = max([tensor.shape for tensor in self.inputs.values()], key=math.prod, default=())
        if len(shape) < 3:
            return 0
        column_count, limit = min(shape[1:]) or 1, self.options.max_detections
        candidate_count = math.prod(shape) // (1 if self.options.multi_label else column_count)
        detection_count = candidate_count if limit is None else shape[0] * limit
        return detection_count * (_DETECTION_BYTES + 4 * column_count)  # Any column could be an extra.

    def _prepare(self, arrays: Mapping[str, Array]) -> Request:
        inputs = arrays[""] if len(arrays) == 1 and "" in arrays else arrays
        return prepare(
            inputs, self.head, self.options, image_sizes=self.image_sizes, row_subset=self.row_subset
        )
