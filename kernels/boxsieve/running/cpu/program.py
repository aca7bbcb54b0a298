"""A plan, packed for the CPU kernels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.planning.allocation import HostResults
from boxsieve.planning.plan import Plan
from boxsieve.running.cpu import kernels

# About 0.1 ms of select, which is what starting a thread can cost.
_LEAST_SCORES_PER_THREAD = 2**20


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
        plan, arrays, results = self._plan, self._ordered(inputs), into
        thread_count = min(self._useful_threads, kernels.THREAD_LIMIT)

        def allocate(width: int) -> tuple[bytes, Array]:
            nonlocal results
            layout = plan.layout(width, stages.control)
            results = HostResults(np.empty(layout.byte_count, np.uint8), layout)
            return layout.packed, results.memory

        if plan.width is None:
            plan.layout(0, stages.control)  # Refuses too many images before any work.
            kernels.ACTIVE.sieve_then_allocate(self._packed, arrays, allocate, thread_count, stages.flag)
        else:
            offsets, memory = allocate(plan.width) if into is None else (into.layout.packed, into.memory)
            kernels.ACTIVE.sieve_into(self._packed, arrays, offsets, memory, thread_count, stages.flag)
        return results  # type: ignore[no-any-return]

    def pick_rows(self, inputs: tuple[Array, ...]) -> Array:
        """The kept rows of one image of one class, of any length. `inputs` are in the plan's order."""
        picks = np.empty(len(inputs[0]), np.int64)
        return picks[: kernels.ACTIVE.pick_rows(self._packed, inputs, len(picks), picks)]

    def mark_rows(self, inputs: Mapping[str, Array]) -> Array:
        """Whether each is a candidate or invalid in any image."""
        marks = np.zeros(self._plan.row_count, np.bool_)
        kernels.ACTIVE.mark_rows(self._packed, self._ordered(inputs), marks)
        return marks

    def copy_rows(self, inputs: Mapping[str, Array], rows: Array, channel_count: int) -> Array:
        """Those rows of the plan's maps, as float32 [B, rows, channels]."""
        table = np.empty((self._plan.image_count, len(rows), channel_count), np.float32)
        kernels.ACTIVE.copy_rows(self._packed, self._ordered(inputs), rows, len(rows), table)
        return table
