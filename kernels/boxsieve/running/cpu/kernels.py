"""The compiled kernels, in the widest build that this processor can run."""

import os
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, Protocol

from boxsieve.basics.arrays import Array
from boxsieve.running.cpu.cores import thread_limit

Inputs = Mapping[str, Array]
Packed = tuple[Any, ...]
"""A plan's bytes, and then for each of its inputs either a name or the array itself."""


class Kernels(Protocol):
    """native/cpu/module.cpp. `offsets` is a packed `Results`, and `flag` stops a call."""

    def sieve_into(
        self, program: Packed, inputs: Inputs, offsets: bytes, memory: Array, thread_count: int, flag: Array
    ) -> None: ...

    def sieve_then_allocate(
        self,
        program: Packed,
        inputs: Inputs,
        allocate: Callable[[int], tuple[bytes, Array]],
        thread_count: int,
        flag: Array,
    ) -> None:
        """`allocate` takes the most boxes that an image keeps, and gives offsets and memory."""

    def pick_rows(self, program: Packed, inputs: Inputs, row_count: int, picks: Array) -> int:
        """Fill int64 `picks` [row_count] with the kept rows of one image of one class, and count them."""

    def cut_rows(
        self, program: Packed, inputs: Inputs, row_axes: Mapping[str, int]
    ) -> tuple[Array, dict[str, Array], Array]:
        """Finds the rows that are a candidate or invalid in any image, and adds a few.

        Returns their int32 numbers, a copy of them from each array that `row_axes` names, and for a job
        with maps a float32 table [B, rows, channels].
        """

    def draw_masks(self, job: bytes, thread_count: int, flag: Array) -> None: ...


_COMPILED = import_module("boxsieve.running.cpu._kernels")
LIBRARY_PATH = os.path.realpath(os.fsdecode(_COMPILED.LIBRARY_PATH))
USABLE: dict[str, Kernels] = _COMPILED.USABLE
VARIANTS = list(USABLE)  # Widest first.
ACTIVE = USABLE[VARIANTS[0]]
THREAD_LIMIT = thread_limit()

rows_ascend: Callable[[Array, int], bool] = _COMPILED.rows_ascend
"""Whether dense int32 numbers ascend, from 0 or more to less than the second argument."""

pack_arrays: Callable[[tuple[Array, ...], int | None, Any], bytes] = _COMPILED.pack_arrays
"""A serialized `Detections`, from dense arrays in the order of `FIELDS`, `max_detections` and image sizes."""

split_request: Callable[..., tuple[bytes, dict[int | str, Any]] | None] = _COMPILED.split_request
"""What the server's `detach` does."""

unpack_arrays: Callable[[bytes, tuple[Any, ...]], tuple[dict[str, Any], bool]] = _COMPILED.unpack_arrays
"""Given `FIELDS`, a serialized `Detections`' padded arrays and image sizes, and whether it holds more."""

views: Callable[[Array, tuple[Any, ...]], dict[str, Array]] = _COMPILED.views
"""The arrays that a layout's placements find in a block of memory."""
