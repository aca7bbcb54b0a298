"""The CPU back end and its stages."""

import platform
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.basics.control import UNATTENDED, Control
from boxsieve.planning.allocation import HostResults, ResultLayout
from boxsieve.planning.masks import mask_job
from boxsieve.planning.plan import Tensor
from boxsieve.planning.source_table import Sources, join_on_host
from boxsieve.running.cpu import kernels
from boxsieve.running.cpu.program import CpuProgram
from boxsieve.running.cpu.rows import RowStages
from boxsieve.running.stages import Backend, Stages

_LEAST_MASK_BYTES_PER_THREAD = 2**16


class CpuBackend(Backend):
    name = "cpu"
    thread_limit = kernels.THREAD_LIMIT
    description = f"{platform.machine()} CPU ({kernels.VARIANTS[0]}), {kernels.THREAD_LIMIT} threads"

    compile = staticmethod(lru_cache(maxsize=1024)(CpuProgram))

    def __init__(self) -> None:
        self._unattended = CpuStages(self, UNATTENDED)

    def stages(
        self,
        control: Control = UNATTENDED,
        resident: bool = False,
        originals: Iterable[Any] = (),
        workspace: None = None,
    ) -> "CpuStages":
        return self._unattended if control is UNATTENDED else CpuStages(self, control)


class CpuStages(RowStages, Stages):
    resident = False

    def __init__(self, backend: Any, control: Control) -> None:
        self.backend, self.control = backend, control
        self.flag = None if control.cancellation is None else control.cancellation.flag

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def place_joined(self, arrays: Sequence[Array]) -> Array:
        return np.concatenate(arrays)

    def join_sources(self, sources: Sources) -> Array:
        return join_on_host(sources)

    def allocate_results(self, layout: ResultLayout) -> HostResults:
        return HostResults(np.zeros(layout.byte_count, np.uint8), layout)

    def draw_masks(
        self, layout: Tensor, protos: Array, coefficients: Array, windows: Array, byte_count: int
    ) -> Array:
        bits = np.empty(byte_count, np.uint8)
        job = mask_job(layout, protos, coefficients, windows, bits, lambda array: array.ctypes.data)
        thread_count = min(kernels.THREAD_LIMIT, byte_count // _LEAST_MASK_BYTES_PER_THREAD)
        kernels.ACTIVE.draw_masks(bytes(job), thread_count, self.flag)
        return bits
