"""The compiled kernels, in the widest build that this processor can run."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Protocol

from boxsieve.basics.arrays import Array
from boxsieve.running.cpu.cores import thread_limit

Inputs = tuple[Array, ...]


class Kernels(Protocol):
    """native/cpu/module.cpp. `program` is a packed plan, `offsets` a `Results`; `flag` stops a call."""

    def sieve_into(
        self, program: bytes, inputs: Inputs, offsets: bytes, memory: Array, thread_count: int, flag: Array
    ) -> None: ...

    def sieve_then_allocate(
        self,
        program: bytes,
        inputs: Inputs,
        allocate: Callable[[int], tuple[bytes, Array]],
        thread_count: int,
        flag: Array,
    ) -> None:
        """`allocate` takes the most boxes that an image keeps, and gives offsets and memory."""

    def pick_rows(self, program: bytes, inputs: Inputs, row_count: int, picks: Array) -> int:
        """Fill int64 `picks` [row_count] with the kept rows of one image of one class, and count them."""

    def mark_rows(self, program: bytes, inputs: Inputs, marks: Array) -> None:
        """Set bool `marks` [N] for each row that is a candidate or invalid in any image."""

    def copy_rows(self, program: bytes, inputs: Inputs, rows: Array, row_count: int, table: Array) -> None:
        """Fill float32 `table` [B, row_count, channels] with these int32 rows of a job's maps."""

    def draw_masks(self, job: bytes, thread_count: int, flag: Array) -> None: ...


_COMPILED = import_module("boxsieve.running.cpu._kernels")
LIBRARY_PATH = os.path.realpath(os.fsdecode(_COMPILED.LIBRARY_PATH))
USABLE: dict[str, Kernels] = _COMPILED.USABLE
VARIANTS = list(USABLE)  # Widest first.
ACTIVE = USABLE[VARIANTS[0]]
THREAD_LIMIT = thread_limit()
