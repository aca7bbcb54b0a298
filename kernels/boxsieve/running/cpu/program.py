"""A plan, packed for the CPU kernels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.planning.allocation import HostResults, ResultLayout
from boxsieve.planning.plan import Plan
from boxsieve.running.cpu import kernels

# About 0.1 ms of select, which is what starting a thread can cost.
_LEAST_SCORES_PER_THREAD = 2**20


def _allocate(layout: ResultLayout) -> HostResults:
    return HostResults(np.empty(layout.byte_count, np.uint8), layout)


class CpuProgram:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._names = plan, tuple(dict.fromkeys(name for _, name, _ in plan.bindings))
        bindings = sorted((self._names.index(name), word, offset) for word, name, offset in plan.bindings)
        self._packed = bytes(plan.template) + np.array(bindings, np.int64).tobytes()
        score_count = plan.image_count * plan.row_count * plan.class_count
        self._useful_threads = min(plan.image_count, score_count // _LEAST_SCORES_PER_THREAD)

    def _ordered(self, inputs: Mapping[str, Array]) -> tuple[Array, ...]:
        bound = {**inputs, **self._plan.tables} if self._plan.tables else inputs
        return tuple(map(bound.__getitem__, self._names))

    def run(self, stages: Any, inputs: Mapping[str, Array], into: Any = None) -> HostResults:
        plan, arrays = self._plan, self._ordered(inputs)
        thread_count = min(self._useful_threads, kernels.THREAD_LIMIT)
        if plan.width is None:
            return self._run_unlimited(stages, arrays, thread_count)
        results: HostResults = into or _allocate(plan.layout(plan.width, stages.control))
        memory, layout = results
        kernels.ACTIVE.sieve_into(self._packed, arrays, layout.packed, memory, thread_count, stages.flag)
        return results

    def _run_unlimited(self, stages: Any, arrays: tuple[Array, ...], thread_count: int) -> HostResults:
        results = _allocate(self._plan.layout(0, stages.control))  # Refuses too many images before any work.

        def allocate(width: int) -> tuple[bytes, Array]:
            nonlocal results
            results = _allocate(self._plan.layout(width, stages.control))
            return results.layout.packed, results.memory

        kernels.ACTIVE.sieve_then_allocate(self._packed, arrays, allocate, thread_count, stages.flag)
        return results

    def pick_rows(self, inputs: tuple[Array, ...]) -> Array:
        """The kept rows of one image of one class, of any length. `inputs` are in the plan's order."""
        picks = np.empty(len(inputs[0]), np.int64)
        return picks[: kernels.ACTIVE.pick_rows(self._packed, inputs, len(picks), picks)]

    def cut_rows(self, inputs: Mapping[str, Array]) -> tuple[Array, dict[str, Array], Array]:
        return kernels.ACTIVE.cut_rows(self._packed, self._ordered(inputs), inputs, self._plan.row_axes)
