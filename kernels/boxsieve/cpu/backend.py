"""The CPU back end and its stages."""

import platform
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from boxsieve.arrays import Array
from boxsieve.control import UNATTENDED, Control
from boxsieve.cpu import threads
from boxsieve.cpu.gather import KEYS
from boxsieve.cpu.program import JOB_WORDS, Program, program_for
from boxsieve.cpu.rows import RowStages
from boxsieve.cpu.sieve import GATHER, SUPPRESS, run_stages
from boxsieve.planning.plan import Plan
from boxsieve.planning.source_table import Sources, join_on_host


class CpuBackend:
    name = "cpu"
    description = f"{platform.machine()} CPU, {threads.thread_limit()} threads"

    def stages(
        self, control: Control = UNATTENDED, *, resident: bool = False, borrowed: bool = False
    ) -> "CpuStages":
        return _UNATTENDED_STAGES if control is UNATTENDED else CpuStages(control)

    def warm_up(self) -> None:
        no_images = np.zeros(JOB_WORDS + 1, np.int64)
        run_stages(no_images.ctypes.data, 0, 0, np.empty((0, KEYS), np.int64), 0, 1)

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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def place(self, array: Array) -> Array:
        return array

    def place_joined(self, arrays: Sequence[Array]) -> Array:
        return np.concatenate(arrays)

    def join_sources(self, sources: Sources) -> Array:
        return join_on_host(sources)

    def deliver(self, array: Array) -> Array:
        return array

    def sieve(self, plan: Plan, inputs: Mapping[str, Array], *, deliver: bool = True) -> dict[str, Array]:
        if plan.tables:
            inputs = {**inputs, **plan.tables}
        program = program_for(plan, plan.width or 0)
        self.control.check_result_size(program.output_bytes, plan.input_bytes)
        outcomes = np.empty((plan.image_count, KEYS + plan.most_kept), np.int64)
        if plan.width is not None:
            return _run(plan, program, inputs, SUPPRESS | GATHER, outcomes)[0]
        program = program_for(plan, _run(plan, program, inputs, SUPPRESS, outcomes)[1])
        self.control.check_result_size(program.output_bytes, plan.input_bytes)
        return _run(plan, program, inputs, GATHER, outcomes)[0]


_UNATTENDED_STAGES = CpuStages(UNATTENDED)


def _run(
    plan: Plan, program: Program, inputs: Mapping[str, Array], stages: int, outcomes: Array
) -> tuple[dict[str, Array], int]:
    """Returns the outputs, and the most boxes that an image keeps."""
    address, input_names, output_names, shapes, dtypes, _, _ = program
    outputs = [*map(np.empty, shapes, dtypes)]
    arrays = (*map(inputs.__getitem__, input_names), *outputs)
    if plan.image_count == 1:
        most_kept = run_stages(address, id(arrays), stages, outcomes, 0, 1)
    else:
        count = threads.thread_count(plan.image_count, plan.image_count * plan.row_count * plan.class_count)
        most_kept = max(
            threads.run_shares(
                lambda share: run_stages(address, id(arrays), stages, outcomes, share, count), count
            )
        )
    return dict(zip(output_names, outputs, strict=False)), most_kept
