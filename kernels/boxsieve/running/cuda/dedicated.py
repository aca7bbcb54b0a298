"""A `Postprocessor`'s hold on a GPU: a worker of its own, which only repeats the launches of its example."""

import ctypes
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from boxsieve.basics.arrays import DLPACK_ON_CUDA, Array
from boxsieve.basics.control import UNATTENDED
from boxsieve.basics.errors import InvalidInput
from boxsieve.planning.plan import Plan
from boxsieve.running.cuda import device, streams, tuning
from boxsieve.running.cuda.sieve import forget_tallies, sieve
from boxsieve.running.cuda.structs import Words
from boxsieve.running.cuda.worker import Worker, address_of

_WORDS_BYTES = ctypes.sizeof(Words)


class _TorchView:
    """As much of a CuPy array as a launch needs. DLPack would take longer than the rest of the call."""

    __slots__ = ("data", "dtype", "shape", "strides")

    def __init__(self, tensor: Any, dtype: np.dtype[Any]) -> None:
        self.shape, self.dtype = tuple(tensor.shape), dtype
        self.strides = tuple([stride * dtype.itemsize for stride in tensor.stride()])
        self.data = SimpleNamespace(ptr=tensor.data_ptr(), device_id=tensor.get_device())


class CudaDedicated:
    """Its memory is outside CuPy's pool, which would tie it to one stream."""

    def __init__(
        self, index: int, plans: Sequence[Plan], example: Mapping[str, Array], photos: Array
    ) -> None:
        self._index, self._on_device = index, device.OnDevice(index)
        self._dtypes: dict[Any, np.dtype[Any]] = {}  # NumPy's, by torch's.
        self._was_captured = False
        with self._on_device:
            worker = self._worker = Worker(index, tuning.ACTIVE, dedicated=True)
            worker.stream = device.current_stream()
            device.refuse_capture(worker.stream)
            layout = plans[0].layout(plans[0].width or 0, UNATTENDED)
            self._results = worker.allocate(layout.byte_count)
            self.outputs = device.views(self._results, layout.placements)
            self._photos = worker.empty(photos.shape, photos.dtype)
            self._write_photos(photos.tobytes())
            for plan in (*plans, *plans):  # Twice, since a call whose workspace grew is not recorded.
                sieve(worker, plan, {**example, "photos": self._photos}, self._results)
            worker.wait()

    def take(self, name: str, value: Any) -> Array:
        owner = streams.owner_of(value)
        if owner == streams.CUPY:
            array = value
        elif owner == streams.TORCH:
            array = _TorchView(value, self._dtypes.get(value.dtype) or self._learn_dtype(name, value))
        elif owner == streams.OTHER and value.__dlpack_device__()[0] in DLPACK_ON_CUDA:
            array = streams.import_tensor(value, self._index)
        else:
            array = None
        if array is None or array.data.device_id != self._index:
            raise InvalidInput(f"{name} must be on cuda:{self._index}, as in the example; move it there")
        return array

    def _learn_dtype(self, name: str, tensor: Any) -> np.dtype[Any]:
        try:
            dtype = self._dtypes[tensor.dtype] = np.dtype(str(tensor.dtype).removeprefix("torch."))
        except TypeError:
            raise InvalidInput(f"{name} must have the example's type, got {tensor.dtype}") from None
        return dtype

    def run(self, plan: Plan, inputs: dict[str, Array], original: Any) -> None:
        worker, owners = self._worker, streams.owners_of((original,))
        with self._on_device:
            current = device.current_stream()
            stream = streams.torch_stream(self._index) if owners & streams.TORCH else current
            capturing = device.is_capturing(stream)
            if capturing:
                if owners & streams.OTHER:
                    raise InvalidInput("only CuPy arrays and torch tensors can be captured in a CUDA graph")
                self._was_captured = True
            elif stream is not worker.stream or stream is not current:
                streams.order(stream, after=worker.stream)
                if owners != streams.TORCH:
                    streams.order(stream, after=current)
            worker.stream = stream
            try:
                self._enqueue(plan, inputs)
            except BaseException:
                forget_tallies(worker, plan)
                raise
            if owners & streams.OTHER:
                worker.wait()  # The tensor's owner may reuse it on a stream that knows nothing of ours.
            elif stream is not current and not capturing:
                streams.order(current, after=stream)

    def _enqueue(self, plan: Plan, inputs: dict[str, Array]) -> None:
        if "photos" in inputs:
            table = inputs["photos"].tobytes()
            if self._was_captured or table != self._written:  # A graph writes its own at each replay.
                self._write_photos(table)
            inputs["photos"] = self._photos
        sieve(self._worker, plan, inputs, self._results)

    def _write_photos(self, table: bytes) -> None:
        """As kernel arguments, which a graph keeps. Of a copy it would keep only the host's address."""
        self._written = b""
        for start in range(0, len(table), _WORDS_BYTES):
            part = table[start : start + _WORDS_BYTES]
            words = Words.from_buffer_copy(part.ljust(_WORDS_BYTES))
            self._worker.launch("write_words", 1, len(part) // 4, words, address_of(self._photos) + start)
        self._written = table
