"""Arrays, wherever they live."""

import math
import sys
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

Array: TypeAlias = Any
"""A NumPy array on the host, or a CuPy array on a device."""

_FLOATS = ("float32", "float16", "bfloat16", "float64")

# The kinds of device that DLPack reports: plain and pinned memory, and device and managed memory.
DLPACK_ON_HOST, DLPACK_ON_CUDA = (1, 3), (2, 13)


class DeviceView(NamedTuple):
    """As much of a CuPy array as a program needs, which is far quicker to make."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    data: Any  # With `ptr` and `device_id`. Memory of our own lives as long as this does.

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Address(NamedTuple):
    """In device memory that another library owns."""

    ptr: int
    device_id: int


@cache
def dtype_named(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    import ml_dtypes  # Only now, since its 0.7 takes ten times as long to import as NumPy.

    return cast(np.dtype[Any], np.dtype(ml_dtypes.bfloat16))


@lru_cache(maxsize=64)
def is_float(dtype: np.dtype[Any]) -> bool:
    """Whether the kernels read it as a float."""
    return dtype.isnative and dtype.name in _FLOATS


def on_host(array: Array) -> bool:
    return isinstance(array, np.ndarray)


def to_host(array: Array) -> Array:
    if on_host(array):
        return array
    return array.numpy(force=True) if is_torch_tensor(array) else array.get()


def all_to_host(arrays: Sequence[Array]) -> list[Array]:
    """With one copy, and so one wait, where they lie side by side in one device allocation."""
    first = arrays[0]
    if on_host(first) or not first.shape[0] or not all(_follows(*pair) for pair in pairwise(arrays)):
        return list(map(to_host, arrays))
    start = first.data.ptr
    span = type(first)((arrays[-1].data.ptr + arrays[-1].nbytes - start,), np.uint8, first.data).get()
    return [np.ndarray(array.shape, array.dtype, span, array.data.ptr - start) for array in arrays]


def _follows(before: Array, after: Array) -> bool:
    if not all(
        not on_host(each) and not is_torch_tensor(each) and each.flags.c_contiguous
        for each in (before, after)
    ):
        return False
    return after.data.mem is before.data.mem and 0 <= after.data.ptr - before.data.ptr - before.nbytes < 256


def is_cupy_array(value: object) -> bool:
    return type(value) is getattr(sys.modules.get("cupy"), "ndarray", None)


def is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)
