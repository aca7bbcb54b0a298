"""The CPU back end and its stages."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.basics.contradictions import check_counts
from boxsieve.basics.control import UNATTENDED, Control
from boxsieve.planning.masks import mask_job
from boxsieve.planning.plan import Plan, Tensor
from boxsieve.planning.source_table import Sources, join_on_host
from boxsieve.results.detections import Detections, from_fields
from boxsieve.running.cpu import kernels
from boxsieve.running.cpu.rows import RowStages
from boxsieve.running.inputs import as_host_array

# About 0.1 ms of select, which is what starting a thread can cost.
_LEAST_SCORES_PER_THREAD = 2**20
_LEAST_MASK_BYTES_PER_THREAD = 2**16


class CpuBackend:
    name = "cpu"
    thread_limit = kernels.THREAD_LIMIT
    description = f"{platform.machine()} CPU ({kernels.VARIANTS[0]}), {kernels.THREAD_LIMIT} threads"

    def stages(
        self, control: Control = UNATTENDED, *, resident: bool = False, originals: Iterable[Any] = ()
    ) -> "CpuStages":
        return _UNATTENDED_STAGES if control is UNATTENDED else CpuStages(control)

    def dedicate(self, plans: Sequence[Plan], example: Mapping[str, Array], photos: Array) -> "CpuDedicated":
        return CpuDedicated(plans[0])

    def warm_up(self) -> None:
        pass

    def memory_bytes(self) -> int:
        return 0

    def take_upload_seconds(self) -> float:
        return 0.0

    def is_out_of_memory(self, error: Exception) -> bool:
        return False

    def is_fatal(self, error: Exception) -> bool:
        return False


class CpuStages(RowStages):
    def __init__(self, control: Control) -> None:
        self.control = control
        self._flag = None if control.cancellation is None else control.cancellation.flag

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def place(self, array: Array) -> Array:
        return array

    def place_table(self, table: Array) -> Array:
        return table

    def place_joined(self, arrays: Sequence[Array]) -> Array:
        return np.concatenate(arrays)

    def join_sources(self, sources: Sources) -> Array:
        return join_on_host(sources)

    def deliver(self, array: Array) -> Array:
        return array

    def detect(self, plan: Plan, inputs: Mapping[str, Array], **attributes: Any) -> Detections:
        fields = self.sieve(plan, inputs)
        check_counts(fields["counts"].tolist())
        return from_fields(fields | attributes if attributes else fields)

    def pick_rows(self, plan: Plan, inputs: Mapping[str, Array]) -> Array:
        found = self.sieve(plan, inputs)
        return found["wide_indices"][0, : found["counts"].item()]

    def draw_masks(
        self, layout: Tensor, protos: Array, coefficients: Array, windows: Array, byte_count: int
    ) -> Array:
        bits = np.empty(byte_count, np.uint8)
        job = mask_job(layout, protos, coefficients, windows, bits, lambda array: array.ctypes.data)
        thread_count = min(kernels.THREAD_LIMIT, byte_count // _LEAST_MASK_BYTES_PER_THREAD)
        kernels.ACTIVE.draw_masks(bytes(job), thread_count, self._flag)
        return bits

    def sieve(self, plan: Plan, inputs: Mapping[str, Array], *, deliver: bool = True) -> dict[str, Array]:
        program, arrays = plan.program, plan.program_inputs(inputs)
        thread_count = _thread_count(plan)
        if plan.width is not None:
            layout = plan.layout(plan.width, self.control)
            memory = np.empty(layout.byte_count, np.uint8)
            kernels.ACTIVE.sieve_into(program, arrays, layout.packed, memory, thread_count, self._flag)
            return layout.host_views(memory)

        def allocate(width: int) -> tuple[bytes, Array]:
            nonlocal layout, memory
            layout = plan.layout(width, self.control)
            memory = np.empty(layout.byte_count, np.uint8)
            return layout.packed, memory

        layout = plan.layout(0, self.control)  # Refuses too many images before any work.
        kernels.ACTIVE.sieve_then_allocate(program, arrays, allocate, thread_count, self._flag)
        return layout.host_views(memory)


_UNATTENDED_STAGES = CpuStages(UNATTENDED)


class CpuDedicated:
    take = staticmethod(as_host_array)

    def __init__(self, plan: Plan) -> None:
        self._layout = plan.layout(plan.width or 0, UNATTENDED)
        self._memory = np.zeros(self._layout.byte_count, np.uint8)
        self.outputs = self._layout.host_views(self._memory)

    def run(self, plan: Plan, inputs: dict[str, Array], original: Any) -> None:
        arrays, packed = plan.program_inputs(inputs), self._layout.packed
        kernels.ACTIVE.sieve_into(plan.program, arrays, packed, self._memory, _thread_count(plan), None)
        check_counts(self.outputs["counts"].tolist())


def _thread_count(plan: Plan) -> int:
    if plan.image_count < 2:
        return 1
    affordable = plan.image_count * plan.row_count * plan.class_count // _LEAST_SCORES_PER_THREAD
    return min(plan.image_count, kernels.THREAD_LIMIT, affordable)
