"""Takes callers' tensors as NumPy or CuPy arrays, without copying them."""

import math
import sys
from functools import cache
from typing import Any

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import (
    DLPACK_ON_CUDA,
    DLPACK_ON_HOST,
    Address,
    Array,
    DeviceView,
    dtype_named,
    is_cupy_array,
    is_torch_tensor,
)
from boxsieve.basics.errors import InvalidInput


def as_array(name: str, value: Any) -> Array:
    """Work on CuPy's current stream may read it."""
    if type(value) is not np.ndarray:
        if not is_cupy_array(value):  # Asking DLPack would call CUDA.
            value = _import_array(name, value)
        if type(value) is not np.ndarray:
            return _aligned(name, value)
    return value if value.dtype.isnative else value.astype(value.dtype.newbyteorder("="))


def as_program_input(name: str, value: Any) -> Array:
    """As `as_array`, but a torch tensor on a GPU becomes a `DeviceView`, for work on torch's own stream."""
    if type(value) is np.ndarray:
        return value if value.dtype.isnative else as_array(name, value)
    if is_cupy_array(value):
        return _aligned(name, value)
    if not (is_torch_tensor(value) and value.is_cuda):
        return as_array(name, value)
    _refuse_tracing()
    try:
        dtype = torch_dtype(value.dtype)
        strides = tuple([stride * dtype.itemsize for stride in value.stride()])
    except (RuntimeError, TypeError) as error:
        raise _unreadable(name, error) from None
    return _aligned(
        name, DeviceView(tuple(value.shape), strides, dtype, Address(value.data_ptr(), value.get_device()))
    )


def kind_of(value: Any) -> tuple[Any, ...] | None:
    """All that the checks of a NumPy or CuPy array depend on, its alignment too. None for anything else."""
    if type(value) is np.ndarray:
        return value.shape, value.strides, value.dtype
    if is_cupy_array(value):
        data = value.data
        return value.shape, value.strides, value.dtype, data.device_id, data.ptr % 8
    return None


@cache
def torch_dtype(dtype: Any) -> np.dtype[Any]:
    return dtype_named(str(dtype).removeprefix("torch."))


def _aligned(name: str, array: Array) -> Array:
    """A misaligned load would end CUDA for the whole process."""
    if math.gcd(array.data.ptr, *array.strides) % array.dtype.itemsize:
        raise InvalidInput(
            f"{name} is misaligned: its address and strides must be multiples of {array.dtype.itemsize}",
            cure="place it at such an offset in its buffer",
        )
    return array


def _unreadable(name: str, error: Exception) -> InvalidInput:
    return InvalidInput(f"{name} cannot be read as an array ({error}); pass a dense float32 one")


def _import_array(name: str, value: Any) -> Array:
    if isinstance(value, np.ndarray | np.generic | list | tuple):
        if isinstance(value, list | tuple) and value and hasattr(value[0], "__dlpack__"):
            value = [as_array(name, item) for item in value]
        try:
            return np.asarray(value)
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"{name} is not one rectangular array: {error}") from None
    if type(value).__name__ == "OrtValue" and value.device_name() == "cpu":
        return value.numpy()  # ONNX Runtime's has DLPack only in some builds.
    if not hasattr(value, "__dlpack_device__"):
        raise checks.refuse(name, "a NumPy or CuPy array, or a tensor with DLPack", value)

    kind, index = value.__dlpack_device__()
    if is_torch_tensor(value):
        _refuse_tracing()
        value = value.detach()
    if kind in DLPACK_ON_HOST:
        try:
            return _from_host(value)
        except (BufferError, RuntimeError, TypeError) as error:
            raise _unreadable(name, error) from None
    if kind not in DLPACK_ON_CUDA:
        raise InvalidInput(
            f"{name} is on DLPack device type {int(kind)}; move it to the CPU or a CUDA device"
        )
    from boxsieve.running.cuda.streams import import_tensor

    return import_tensor(value, index)


def _refuse_tracing() -> None:
    """A trace cannot see into the kernels, so it would keep this call's answer for every later input."""
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if sys.modules["torch"].jit.is_tracing() or (proxies and proxies.get_proxy_mode()):
        raise InvalidInput(
            "this call cannot be traced", cure="use postprocess, nms or batched_nms of boxsieve.torch"
        )


def _from_host(tensor: Any) -> Array:
    """NumPy takes no bfloat16 through DLPack. JAX hands it over itself, and torch's crosses as integers."""
    if "bfloat16" not in str(getattr(tensor, "dtype", "")):
        return tensor.numpy() if is_torch_tensor(tensor) else np.from_dlpack(tensor)
    if not is_torch_tensor(tensor):
        return np.asarray(tensor)
    return tensor.view(sys.modules["torch"].int16).numpy().view(dtype_named("bfloat16"))
