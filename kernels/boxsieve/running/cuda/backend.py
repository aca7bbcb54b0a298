"""The CUDA back end and its stages."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import Any, Self

import numpy as np

from boxsieve.basics.arrays import Array, on_host
from boxsieve.basics.control import UNATTENDED, Control
from boxsieve.basics.errors import InvalidInput
from boxsieve.planning.allocation import HostResults, ResultLayout
from boxsieve.planning.masks import mask_job
from boxsieve.planning.plan import Tensor
from boxsieve.planning.source_table import Sources, join_on_host
from boxsieve.running.cuda import compact, device, streams, tuning
from boxsieve.running.cuda.program import CudaProgram, DeviceResults
from boxsieve.running.cuda.sources import MODULES, Module
from boxsieve.running.cuda.structs import Source
from boxsieve.running.cuda.worker import Worker, address_of, ceil_div, view_of
from boxsieve.running.stages import Conversion

_COMPILING_THREADS = 8  # Each may take a few hundred MB.
_MOST_WORKSPACES = 8  # for one thread, which needs one for each stream that it uses
_MOST_READERS = 32  # of one workspace, for a program that makes a new stream for each call
_NO_ROW = 2**32 - 1
_ELEMENTS_PER_THREAD = 8  # As in rows.cu.


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.workers: dict[tuple[int, bool], Worker] = {}
        self.own_stream: device.Stream = None
        self.upload_seconds = 0.0


class CudaBackend:
    thread_limit = 2  # Each has its own stream, so one's copies overlap the other's kernels.

    def __init__(self, index: int) -> None:
        self.name = f"cuda:{index}"
        self.description = device.device_name(index)
        self.index, self.thread = index, _ThreadState()

    compile = staticmethod(lru_cache(maxsize=1024)(CudaProgram))

    def stages(
        self,
        control: Control = UNATTENDED,
        resident: bool = False,
        originals: Iterable[Any] = (),
        workspace: Worker | None = None,
    ) -> "CudaStages":
        return CudaStages(
            self, control, resident, streams.owners_of(originals) if originals else 0, workspace
        )

    def new_workspace(self, allocate: Callable[[int], device.Memory] = device.allocate_unpooled) -> Worker:
        """By default outside CuPy's pool, which would tie its memory to one stream."""
        return Worker(self.index, tuning.ACTIVE, allocate, may_wait=False)

    def shared_workspace(self, stream: device.Stream, may_wait: bool = True) -> Worker:
        """This thread's for that stream, so that work on one never has to wait for another."""
        workers, key = self.thread.workers, (stream.ptr, may_wait)
        worker = workers.get(key)
        if worker is None or worker.tuning is not tuning.ACTIVE:
            if worker is None and len(workers) >= _MOST_WORKSPACES:
                del workers[next(iter(workers))]
            allocate = device.allocate if may_wait else device.allocate_apart
            worker = workers[key] = Worker(self.index, tuning.ACTIVE, allocate, may_wait=may_wait)
        return worker

    def warm_up(self) -> None:
        def load(module: Module) -> None:
            for kernel in module.kernels:
                device.load_kernel(kernel, module.rotated, tuning.ACTIVE, self.index)

        with ThreadPoolExecutor(_COMPILING_THREADS) as pool:  # NVRTC runs without the GIL.
            list(pool.map(load, MODULES))

    def memory_bytes(self) -> int:
        return device.pool_bytes(self.index)

    def take_upload_seconds(self) -> float:
        seconds, self.thread.upload_seconds = self.thread.upload_seconds, 0.0
        return seconds

    is_out_of_memory = staticmethod(device.is_out_of_memory)
    is_fatal = staticmethod(device.is_fatal)


class CudaStages:
    """Resident input runs on its library's current stream, and host input on this thread's own.

    These are the only rules for streams: work waits for whatever may still use its workspace or read its
    results, and CuPy's current stream then waits for the work.
    """

    def __init__(self, backend: Any, control: Control, resident: bool, owners: int, worker: Any) -> None:
        self.backend, self.control, self.resident, self._owners = backend, control, resident, owners
        self.worker: Worker = worker

    def __enter__(self) -> Self:
        self._former_device = device.enter_device(self.backend.index)
        try:
            self._begin()
        except BaseException:
            device.leave_device(self.backend.index, self._former_device)
            raise
        return self

    def _begin(self) -> None:
        backend, owners, worker = self.backend, self._owners, self.worker
        stream = caller = self._caller = device.current_stream()
        if owners & streams.TORCH:
            stream = streams.torch_stream(backend.index)
        self._is_captured = device.is_capturing(stream)
        if worker is None:
            if self._is_captured or stream is not caller:
                device.refuse_capture(stream, caller)
            if not self.resident:
                stream = backend.thread.own_stream = backend.thread.own_stream or device.new_stream()
            worker = self.worker = backend.shared_workspace(stream)
        elif stream is not caller and not self._is_captured and device.is_capturing(caller):
            problem = "CuPy's stream is being captured, but a torch tensor is processed on torch's"
            raise InvalidInput(problem, cure="capture with torch.cuda.graph, or pass a CuPy array")
        if self._is_captured:
            if owners & streams.OTHER:
                raise InvalidInput("only CuPy arrays and torch tensors can be captured in a CUDA graph")
            worker.was_captured = True
        elif self.resident and (worker.readers or not stream is caller is worker.stream):
            streams.order(stream, after=(caller, worker.stream, *worker.readers.values()))
            if caller.ptr != stream.ptr:
                worker.readers[caller.ptr] = caller
                if len(worker.readers) > _MOST_READERS:
                    del worker.readers[next(iter(worker.readers))]
        # Another library may reuse its tensor, on a stream that knows nothing of ours, once we return.
        worker.ends_waiting = not self.resident or owners >= streams.OTHER
        worker.stream, worker.control, worker.queued_seconds = stream, self.control, 0
        if stream is not caller:
            stream.use()  # Not a `with` block: leaving one would also undo the caller's own stream.use().

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        worker, caller = self.worker, self._caller
        try:
            if error is not None:
                with suppress(RuntimeError):  # A second report of a CUDA fault would hide the first.
                    worker.recover()
                    if not self._is_captured:
                        worker.wait()
            elif not self.resident:
                worker.wait_for_staging()
            elif worker.ends_waiting:
                worker.wait()
            elif worker.stream is not caller and not self._is_captured:
                streams.order(caller, after=(worker.stream,))
        finally:
            if worker.stream is not caller:
                caller.use()
            device.leave_device(self.backend.index, self._former_device)

    def place(self, array: Array) -> Array:
        if not on_host(array):
            return array
        shape, strides, dtype, memory = self.place_joined([array])
        return device.array_at(memory, shape, dtype, strides)

    def place_inputs(self, inputs: dict[str, Array]) -> dict[str, Array]:
        placed = inputs
        for name, array in inputs.items():
            if type(array) is np.ndarray:
                placed = {**placed, name: self.place_joined([array])}
        return placed

    def place_table(self, name: str, table: Array) -> Array:
        return self.worker.table(name, table)

    def place_joined(self, arrays: Sequence[Array]) -> Array:
        began = time.perf_counter()
        placed = self.worker.upload(arrays)
        self.backend.thread.upload_seconds += time.perf_counter() - began
        return placed

    def allocate_results(self, layout: ResultLayout) -> DeviceResults:
        return DeviceResults(self.worker.allocate(layout.byte_count), layout)

    def deliver(self, array: Array) -> Array:
        return array if self.resident else self.worker.download(address_of(array), array.shape, array.dtype)

    def deliver_results(self, results: DeviceResults, into: Any = None) -> DeviceResults | HostResults:
        if self.resident:
            return results
        shape = (results.layout.byte_count,)
        return HostResults(
            self.worker.download(results.memory.ptr, shape, np.uint8, into and into.memory), results.layout
        )

    def draw_masks(
        self, layout: Tensor, protos: Array, coefficients: Array, windows: Array, byte_count: int
    ) -> Array:
        bits = self.worker.empty((byte_count,), np.uint8)
        job = mask_job(layout, protos, coefficients, windows, bits, address_of)
        self.worker.launch_per_item("draw_masks", 1, byte_count, job)
        return bits

    def list_valid_rows(
        self, rows: Array, threshold: float, score_index: int, id_index: int
    ) -> tuple[Array, Array]:
        return compact.list_valid_rows(self.worker, rows, threshold, score_index, id_index)

    def join_sources(self, sources: Sources) -> Array:
        if all(on_host(array) for part in sources.parts for array in part.arrays):
            return self.place(join_on_host(sources))
        table = self.worker.empty(sources.table_shape, np.float32)
        next_row, column_count = address_of(table), table.shape[1]
        placements = iter(sources.placements.tolist())
        for part in sources.parts:
            arrays = [self.place(array) for array in part.arrays]
            for image, count in enumerate(part.counts.tolist()):
                source = Source(
                    *(view_of(array[image], None, 0, 1) for array in arrays), *next(placements), count
                )
                self.worker.launch_per_item("join_source", 1, count * column_count, source, next_row)
                next_row += 4 * count * column_count
        return table

    def argwhere(self, condition: Array) -> Array:
        return compact.argwhere(self.worker, condition)

    def take_rows(
        self, rows: Array, picks: Array, conversion: Conversion = Conversion.NONE, coord_start: int = 0
    ) -> Array:
        worker, (image_count, row_count, column_count) = self.worker, rows.shape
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
        spread = self.worker.empty(picks.shape, np.int32)
        self.worker.fill(address_of(spread), 0xFF, spread.nbytes)
        arguments = (address_of(picks), np.int32(picks.shape[1]), picks.size, address_of(spread))
        self.worker.launch_per_item("spread_picks", 1, picks.size, *arguments)
        return spread

    def list_triples(self, picks: Array, counts: Array, class_count: int) -> Array:
        worker, (segment_count, width) = self.worker, picks.shape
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
        worker, row_count = self.worker, len(indices)
        view = view_of(indices, None, 0, 1)
        shapes = self.place(np.array([*old, *new], np.int64))
        reshaped = worker.empty((row_count, len(new)), indices.dtype)
        first_bad_row = worker.scratch("first_bad_row", 4)
        worker.fill(first_bad_row, 0xFF, 4)
        arguments = (view, np.int32(row_count), address_of(shapes), np.int32(len(new)), address_of(reshaped))
        worker.launch_per_item("reshape_indices", 1, row_count, *arguments, first_bad_row)
        row = int(worker.download(first_bad_row, (), np.uint32))
        return reshaped, None if row == _NO_ROW else row
