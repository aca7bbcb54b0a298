"""Where each output of a call lies in the one allocation that holds them all."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from boxsieve.planning.job import ABSENT, Results
from boxsieve.results.fields import FIELDS, OPERATORS_ONLY, PER_IMAGE, Outputs

_ALIGNMENT = 16  # A box is stored as one vector.
_DTYPES = {field.name: field.dtype for field in FIELDS + OPERATORS_ONLY}
_PER_IMAGE = {field.name for field in PER_IMAGE}


class Placement(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int


class ResultLayout(NamedTuple):
    offsets: Results
    packed: bytes  # the same
    placements: tuple[Placement, ...]
    byte_count: int


class HostResults(NamedTuple):
    memory: np.ndarray[Any, Any]
    layout: ResultLayout

    def arrays(self) -> dict[str, Any]:
        memory = self.memory
        return {
            name: np.ndarray(shape, dtype, memory, offset)
            for name, shape, dtype, offset in self.layout.placements
        }

    def array(self, name: str) -> Any:
        return self.arrays()[name]

    def kept_indices(self, stages: object) -> Any:
        arrays = self.arrays()
        return arrays["wide_indices"][0, : arrays["counts"][0]]


@lru_cache(maxsize=1024)
def result_layout(outputs: Outputs, image_count: int, width: int) -> ResultLayout:
    offsets = Results(width=width, **dict.fromkeys(_DTYPES, ABSENT))
    placements = []
    end = 0
    for name, entry_shape in outputs:
        shape = (image_count,) if name in _PER_IMAGE else (image_count, width, *entry_shape)
        setattr(offsets, name, end)
        placements.append(Placement(name, shape, _DTYPES[name], end))
        end += -(-math.prod(shape) * _DTYPES[name].itemsize // _ALIGNMENT) * _ALIGNMENT
    # Never empty, so that the allocation has an address and empty outputs lie inside it.
    return ResultLayout(offsets, bytes(offsets), tuple(placements), end + _ALIGNMENT)


def bytes_per_detection(outputs: Outputs) -> int:
    return sum(math.prod(shape) * _DTYPES[name].itemsize for name, shape in outputs if name not in _PER_IMAGE)
