"""Arrays, wherever they live."""

import sys
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

Array: TypeAlias = Any
"""A NumPy array on the host, or a CuPy array on a device."""

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


def on_host(array: Array) -> bool:
    return isinstance(array, np.ndarray)


def to_host(array: Array) -> Array:
    if on_host(array):
        return array
    return array.numpy(force=True) if is_torch_tensor(array) else array.get()


def is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)
