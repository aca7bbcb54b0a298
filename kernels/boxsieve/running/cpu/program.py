"""A plan, packed for the CPU kernels."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.planning.allocation import HostResults, ResultLayout, result_layout
from boxsieve.planning.plan import Plan
from boxsieve.running.cpu import kernels

# About 0.1 ms of select, which is what starting a thread can cost.
_LEAST_SCORES_PER_THREAD = 2**20


class _Results(HostResults):
    def arrays(self) -> dict[str, Array]:
        return kernels.views(self.memory, self.layout.placements)


class CpuProgram:
    def __init__(self, plan: Plan) -> None:
        names = list(dict.fromkeys(name for _, name, _ in plan.bindings))
        bindings = sorted((names.index(name), word, offset) for word, name, offset in plan.bindings)
        packed = bytes(plan.template) + np.array(bindings, np.int64).tobytes()
        self._plan, self._packed = plan, (packed, *(plan.tables.get(name, name) for name in names))
        self._layout_for = partial(result_layout, plan.outputs, plan.image_count)
        self._layout = None if plan.width is None else self._layout_for(plan.width)
        score_count = plan.image_count * plan.row_count * plan.class_count
        self._useful_threads = min(plan.image_count, score_count // _LEAST_SCORES_PER_THREAD)

    def run(self, stages: Any, inputs: Mapping[str, Array], into: Any = None) -> HostResults:
        layout, thread_count = self._layout, min(self._useful_threads, kernels.THREAD_LIMIT)
        if layout is None:
            return self._run_unlimited(stages, inputs, thread_count)
        results: HostResults = into or self._allocate(layout, stages)
        memory, layout = results
        kernels.ACTIVE.sieve_into(self._packed, inputs, layout.packed, memory, thread_count, stages.flag)
        return results

    def _allocate(self, layout: ResultLayout, stages: Any) -> HostResults:
        stages.control.check_result_size(layout.byte_count, self._plan.input_bytes)
        return _Results(np.empty(layout.byte_count, np.uint8), layout)

    def _run_unlimited(self, stages: Any, inputs: Mapping[str, Array], thread_count: int) -> HostResults:
        results = self._allocate(self._layout_for(0), stages)  # Refuses too many images before any work.

        def allocate(width: int) -> tuple[bytes, Array]:
            nonlocal results
            results = self._allocate(self._layout_for(width), stages)
            return results.layout.packed, results.memory

        kernels.ACTIVE.sieve_then_allocate(self._packed, inputs, allocate, thread_count, stages.flag)
        return results

    def pick_rows(self, inputs: tuple[Array, Array]) -> Array:
        """The kept rows of one image of one class, of any length, from its boxes and scores."""
        picks = np.empty(len(inputs[0]), np.int64)
        return picks[: kernels.ACTIVE.pick_rows((self._packed[0], *inputs), {}, len(picks), picks)]

    def cut_rows(self, inputs: Mapping[str, Array]) -> tuple[Array, dict[str, Array], Array]:
        return kernels.ACTIVE.cut_rows(self._packed, inputs, self._plan.row_axes)
