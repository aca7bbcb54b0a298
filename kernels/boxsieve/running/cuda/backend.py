"""The CUDA back end and its stages."""

import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from types import TracebackType
from typing import Any, Self

import numpy as np

from boxsieve.basics.arrays import Array, on_host
from boxsieve.basics.contradictions import check_counts
from boxsieve.basics.control import UNATTENDED, Control
from boxsieve.planning.allocation import ResultLayout
from boxsieve.planning.masks import mask_job
from boxsieve.planning.plan import Plan, Tensor
from boxsieve.planning.source_table import Sources
from boxsieve.results.detections import Detections, from_fields, when_read
from boxsieve.running.cuda import compact, device, streams, tuning
from boxsieve.running.cuda.dedicated import CudaDedicated
from boxsieve.running.cuda.join import join_sources
from boxsieve.running.cuda.sieve import sieve
from boxsieve.running.cuda.sources import MODULES, Module
from boxsieve.running.cuda.worker import Worker, address_of, ceil_div, view_of
from boxsieve.running.stages import Conversion

_COMPILING_THREADS = 8  # Each may take a few hundred MB.
_MOST_CACHED_TABLE_BYTES = 4096
_NO_ROW = 2**32 - 1
_ELEMENTS_PER_THREAD = 8  # As in rows.cu.


class CudaBackend:
    thread_limit = 2  # Each has its own stream, so one's copies overlap the other's kernels.

    def __init__(self, index: int) -> None:
        self.name = f"cuda:{index}"
        self.description = device.device_name(index)
        self._index = index
        self._local = threading.local()

    def stages(
        self, control: Control = UNATTENDED, *, resident: bool = False, originals: Iterable[Any] = ()
    ) -> "CudaStages":
        return CudaStages(self._index, self._local, control, resident, streams.owners_of(originals))

    def dedicate(self, plans: Sequence[Plan], example: Mapping[str, Array], photos: Array) -> CudaDedicated:
        return CudaDedicated(self._index, plans, example, photos)

    def warm_up(self) -> None:
        def load(module: Module) -> None:
            for kernel in module.kernels:
                device.load_kernel(kernel, module.rotated, tuning.ACTIVE, self._index)

        with ThreadPoolExecutor(_COMPILING_THREADS) as pool:  # NVRTC runs without the GIL.
            list(pool.map(load, MODULES))

    def memory_bytes(self) -> int:
        return device.pool_bytes(self._index)

    def take_upload_seconds(self) -> float:
        seconds: float = vars(self._local).pop("upload_seconds", 0.0)
        return seconds

    def is_out_of_memory(self, error: Exception) -> bool:
        return device.is_out_of_memory(error)

    def is_fatal(self, error: Exception) -> bool:
        return device.is_fatal(error)


class CudaStages:
    """Resident input runs on its library's current stream, and host input on this thread's own."""

    _worker: Worker

    def __init__(
        self, index: int, local: threading.local, control: Control, resident: bool, owners: int
    ) -> None:
        self._index, self._local = index, local
        self.control, self._resident, self._owners = control, resident, owners

    def __enter__(self) -> Self:
        self._former_device = device.enter_device(self._index)
        try:
            self._begin()
        except BaseException:
            device.leave_device(self._index, self._former_device)
            raise
        return self

    def _begin(self) -> None:
        stream = self._callers_stream = device.current_stream()
        device.refuse_capture(stream)
        worker: Worker | None = getattr(self._local, "worker", None)
        if worker is None or worker.tuning is not tuning.ACTIVE:
            worker = self._local.worker = Worker(self._index, tuning.ACTIVE)
        self._worker, worker.control = worker, self.control
        worker.ends_waiting = not self._resident or bool(self._owners & streams.OTHER)
        # Not a `with` block: leaving one would also undo the caller's own stream.use().
        if not self._resident:
            stream = worker.own_stream.use()
        elif self._owners & streams.TORCH:
            stream = streams.torch_stream(self._index)
            if self._owners != streams.TORCH:
                streams.order(stream, after=self._callers_stream)
            stream.use()
        worker.follow(stream)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        worker = self._worker
        try:
            if error is not None:
                worker.drop_workspace()  # Its tallies may not be zero.
                with suppress(RuntimeError):  # A second report of a CUDA fault would hide the first.
                    worker.wait()
            elif not self._resident:
                worker.wait_for_staging()
            elif self._owners & streams.OTHER:
                worker.wait()  # The tensor's owner may reuse it on another stream once we return.
            elif self._owners & streams.TORCH:
                streams.order(self._callers_stream, after=worker.stream)  # The results are CuPy arrays.
        finally:
            if worker.stream is not self._callers_stream:
                self._callers_stream.use()
            device.leave_device(self._index, self._former_device)

    def place(self, array: Array) -> Array:
        if not on_host(array):
            return array
        if not array.flags.c_contiguous:  # A transposed view travels as it lies, several times faster.
            order = np.argsort([-stride for stride in array.strides], kind="stable").tolist()
            if (dense := array.transpose(order)).flags.c_contiguous:
                return self.place_joined([dense]).transpose(np.argsort(order).tolist())
        return self.place_joined([array])

    def place_table(self, table: Array) -> Array:
        return self._worker.table(table) if table.nbytes <= _MOST_CACHED_TABLE_BYTES else self.place(table)

    def place_joined(self, arrays: Sequence[Array]) -> Array:
        began = time.perf_counter()
        placed = self._worker.upload(arrays, pinned=not self._resident)
        self._local.upload_seconds = getattr(self._local, "upload_seconds", 0) + time.perf_counter() - began
        return placed

    def deliver(self, array: Array) -> Array:
        return array if self._resident else self._worker.download(address_of(array), array.shape, array.dtype)

    def sieve(self, plan: Plan, inputs: Mapping[str, Array], *, deliver: bool = True) -> dict[str, Array]:
        memory, layout, _ = sieve(self._worker, plan, inputs)
        if deliver and not self._resident:
            return layout.host_views(self._worker.download(memory.ptr, (layout.byte_count,), np.uint8))
        return device.views(memory, layout.placements)

    def detect(self, plan: Plan, inputs: Mapping[str, Array], **attributes: Any) -> Detections:
        if not self._resident:
            fields = self.sieve(plan, inputs)
            check_counts(fields["counts"].tolist())
            return from_fields(fields | attributes)
        memory, layout, _ = sieve(self._worker, plan, inputs)
        return when_read(partial(_output, memory, layout), attributes)

    def pick_rows(self, plan: Plan, inputs: Mapping[str, Array]) -> Array:
        if not self._resident:
            found = self.sieve(plan, inputs)
            return found["wide_indices"][0, : found["counts"].item()]
        memory, layout, counts = sieve(self._worker, plan, inputs)
        if counts is None:
            counts = self._worker.download(memory.ptr + layout.offsets.counts, (1,), np.int32)
        return device.array_at(memory + layout.offsets.wide_indices, (counts.item(),), np.int64)

    def draw_masks(
        self, layout: Tensor, protos: Array, coefficients: Array, windows: Array, byte_count: int
    ) -> Array:
        bits = self._worker.empty((byte_count,), np.uint8)
        job = mask_job(layout, protos, coefficients, windows, bits, address_of)
        self._worker.launch_per_item("draw_masks", 1, byte_count, job)
        return bits

    def list_valid_rows(
        self, rows: Array, threshold: float, score_index: int, id_index: int
    ) -> tuple[Array, Array]:
        return compact.list_valid_rows(self._worker, rows, threshold, score_index, id_index)

    def join_sources(self, sources: Sources) -> Array:
        return join_sources(self._worker, sources, self.place)

    def argwhere(self, condition: Array) -> Array:
        return compact.argwhere(self._worker, condition)

    def take_rows(
        self, rows: Array, picks: Array, conversion: Conversion = Conversion.NONE, coord_start: int = 0
    ) -> Array:
        worker, (image_count, row_count, column_count) = self._worker, rows.shape
        taken = worker.empty(rows.shape, rows.dtype)
        threads = ceil_div(row_count * column_count, _ELEMENTS_PER_THREAD)
        extent = (np.int32(image_count), np.int32(row_count))
        arguments = (view_of(rows, 0, 1, 2), *extent, address_of(picks), address_of(taken))
        worker.launch_per_item("take_rows", image_count, threads, *arguments)
        if conversion != Conversion.NONE:
            rule = (np.int32(conversion), np.int32(coord_start))
            view = view_of(taken, None, 1, 2)
            worker.launch_per_item("convert_boxes", 1, picks.size, view, picks.size, address_of(picks), *rule)
        return taken

    def spread_picks(self, picks: Array) -> Array:
        spread = self._worker.empty(picks.shape, np.int32)
        self._worker.fill(address_of(spread), 0xFF, spread.nbytes)
        arguments = (address_of(picks), np.int32(picks.shape[1]), picks.size, address_of(spread))
        self._worker.launch_per_item("spread_picks", 1, picks.size, *arguments)
        return spread

    def list_triples(self, picks: Array, counts: Array, class_count: int) -> Array:
        worker, (segment_count, width) = self._worker, picks.shape
        starts = worker.scratch("starts", (segment_count + 1) * 4)
        compact.scan_counts(worker, address_of(counts), segment_count, starts)
        total = compact.read_total(worker, starts, segment_count)
        self.control.check_result_size(total * 3 * 8, picks.nbytes)
        triples = worker.empty((total, 3), np.int64)
        arguments = (address_of(picks), np.int32(width), picks.size, np.int32(class_count), starts)
        worker.launch_per_item("list_triples", 1, picks.size, *arguments, address_of(triples))
        return triples

    def reshape_indices(
        self, indices: Array, old: Sequence[int], new: Sequence[int]
    ) -> tuple[Array, int | None]:
        worker, row_count = self._worker, len(indices)
        view = view_of(indices, None, 0, 1)
        shapes = self.place(np.array([*old, *new], np.int64))
        reshaped = worker.empty((row_count, len(new)), indices.dtype)
        first_bad_row = worker.scratch("first_bad_row", 4)
        worker.fill(first_bad_row, 0xFF, 4)
        arguments = (view, np.int32(row_count), address_of(shapes), np.int32(len(new)), address_of(reshaped))
        worker.launch_per_item("reshape_indices", 1, row_count, *arguments, first_bad_row)
        row = int(worker.download(first_bad_row, (), np.uint32))
        return reshaped, None if row == _NO_ROW else row


def _output(memory: device.Memory, layout: ResultLayout, name: str) -> Array:
    for each, shape, dtype, offset in layout.placements:
        if each == name:
            return device.DeviceArray(shape, dtype, memory + offset)
    raise KeyError(name)
