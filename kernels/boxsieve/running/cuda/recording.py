"""A call's launches, kept so that the plan's next call only patches addresses and repeats them."""

import ctypes
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.planning.allocation import ResultLayout
from boxsieve.planning.job import Job
from boxsieve.planning.plan import Plan
from boxsieve.running.cuda import device

_RESULTS_WORD = Job.results.offset // 8


class Launch(NamedTuple):
    kernel: Any
    blocks: int
    threads: int
    arguments: tuple[Any, ...]  # As for `Worker.launch`. A replay reads the structs as they then are.


class Recording:
    """Valid while the workspace that its launches name stays where it is."""

    def __init__(self, plan: Plan, layout: ResultLayout, tables: Mapping[str, Array]) -> None:
        self.job, self.layout = Job.from_buffer_copy(plan.template), layout
        self.launches: list[Launch] = []
        self._words = memoryview(self.job).cast("B").cast("q")
        self._tables = tables
        self._bindings = [binding for binding in plan.bindings if binding[1] not in tables]
        for word, name, offset in plan.bindings:
            if name in tables:
                self._words[word] = tables[name].data.ptr + offset

    def bind(self, inputs: Mapping[str, Array]) -> None:
        words = self._words
        for word, name, offset in self._bindings:
            words[word] = inputs[name].data.ptr + offset

    def replay(self, inputs: Mapping[str, Array], results: int, stream: int) -> None:
        self.bind(inputs)
        self._words[_RESULTS_WORD] = results
        launch = device.launch_packed
        for function, blocks, threads, pointers, _ in self._packed:
            launch(function, blocks, 1, 1, threads, 1, 1, 0, stream, pointers, 0)

    @cached_property
    def _packed(self) -> list[tuple[int, int, int, int, object]]:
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
