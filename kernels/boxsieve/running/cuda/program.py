"""A plan, compiled for a GPU. Its first run in a workspace is recorded, and later runs repeat it."""

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.planning.allocation import ResultLayout
from boxsieve.planning.job import Job
from boxsieve.planning.plan import Plan
from boxsieve.running.cuda import device, sieve
from boxsieve.running.cuda.worker import Launch, Worker

_RESULTS_WORD = Job.results.offset // 8


@dataclass(slots=True)
class DeviceResults:
    memory: device.Memory
    layout: ResultLayout
    counts: Array | None = None  # Each image's before `max_detections`, if the host has had to learn them.

    def array(self, name: str) -> Array:
        for each, shape, dtype, offset in self.layout.placements:
            if each == name:
                return _array_type(name)(shape, dtype, self.memory + offset)
        raise KeyError(name)

    def arrays(self) -> dict[str, Array]:
        return {
            name: _array_type(name)(shape, dtype, self.memory + offset)
            for name, shape, dtype, offset in self.layout.placements
        }

    def kept_indices(self, stages: Any) -> Array:
        memory, offsets = self.memory, self.layout.offsets
        if (counts := self.counts) is None:
            counts = stages.worker.download(memory.ptr + offsets.counts, (1,), np.int32)
        return device.DeviceArray((counts.item(),), np.int64, memory + offsets.wide_indices)


def _array_type(name: str) -> Any:
    return device.DeviceCounts if name == "counts" else device.DeviceArray


class CudaProgram:
    """Waits only to learn counts: without a limit, under a large one, or when soft."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def run(self, stages: Any, inputs: Mapping[str, Array], into: Any = None) -> DeviceResults:
        plan, worker = self._plan, stages.worker
        recording = worker.recordings.get(plan)
        if recording is None:
            return self._record(worker, inputs, into)
        results: DeviceResults | None = into
        if results is None:
            worker.control.check_result_size(recording.layout.byte_count, plan.input_bytes)
            results = DeviceResults(worker.allocate(recording.layout.byte_count), recording.layout)
        recording.bind(inputs, results)
        launch, stream = device.launch_packed, worker.stream.ptr
        for function, blocks, threads, pointers, _ in recording.packed:
            launch(function, blocks, 1, 1, threads, 1, 1, 0, stream, pointers, 0)
        return results

    def _record(
        self, worker: Worker, inputs: Mapping[str, Array], into: DeviceResults | None
    ) -> DeviceResults:
        plan = self._plan
        layout = plan.layout(plan.width or 0, worker.control)  # Refuses too large a call before it allocates.
        if into is None and (plan.width is not None or not plan.image_count):
            into = DeviceResults(worker.allocate(layout.byte_count), layout)
        if not plan.image_count:
            assert into is not None
            return into
        recording = Recording(
            plan, layout, {name: worker.constant(table) for name, table in plan.tables.items()}
        )

        def allocate(width: int) -> None:
            nonlocal into
            layout = plan.layout(width, worker.control)
            into = DeviceResults(worker.allocate(layout.byte_count), layout)
            recording.bind(inputs, into)

        recording.bind(inputs, into)
        worker.recorded = recording.launches
        counts = sieve.launch(worker, plan, recording.job, allocate)
        worker.keep_recording(plan, recording)
        assert into is not None
        into.counts = counts
        return into


class Recording:
    """Valid while the workspace that its launches name stays where it is."""

    def __init__(self, plan: Plan, layout: ResultLayout, tables: Mapping[str, Array]) -> None:
        self.job, self.layout = Job.from_buffer_copy(plan.template), layout
        self.launches: list[Launch] = []
        self._words = memoryview(self.job).cast("B").cast("q")
        self._tables = tables
        self._bound_layout: ResultLayout | None = None
        self._bindings = [binding for binding in plan.bindings if binding[1] not in tables]
        for word, name, offset in plan.bindings:
            if name in tables:
                self._words[word] = tables[name].data.ptr + offset

    def bind(self, inputs: Mapping[str, Array], results: DeviceResults | None) -> None:
        words = self._words
        for word, name, offset in self._bindings:
            words[word] = inputs[name].data.ptr + offset
        if results is not None:
            if results.layout is not self._bound_layout:
                self.job.results, self._bound_layout = results.layout.offsets, results.layout
            words[_RESULTS_WORD] = results.memory.ptr

    @cached_property
    def packed(self) -> list[tuple[int, int, int, int, object]]:
        """As the driver takes them: each launch's arguments behind one array of pointers."""
        packed: list[tuple[int, int, int, int, object]] = []
        for kernel, blocks, threads, arguments in self.launches:
            values = list(map(_as_ctype, arguments))
            pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            packed.append(
                (kernel.kernel.ptr, blocks, threads, ctypes.addressof(pointers), (pointers, values))
            )
        return packed


def _as_ctype(argument: Any) -> Any:
    if isinstance(argument, np.generic):
        return ctypes.create_string_buffer(argument.tobytes())
    return ctypes.c_int64(argument) if isinstance(argument, int) else argument
