"""Takes callers' tensors as NumPy or CuPy arrays, without copying them."""

import sys
from typing import Any

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import (
    DLPACK_ON_CUDA,
    DLPACK_ON_HOST,
    Array,
    dtype_named,
    is_cupy_array,
    is_torch_tensor,
    on_host,
)
from boxsieve.basics.errors import InvalidInput


def as_array(name: str, value: Any) -> Array:
    if type(value) is not np.ndarray:
        if is_cupy_array(value):  # Asking DLPack would call CUDA.
            return value
        value = _import_array(name, value)
        if not on_host(value):
            return value
    return value if value.dtype.isnative else value.astype(value.dtype.newbyteorder("="))


def as_host_array(name: str, value: Any) -> Array:
    if not on_host(array := as_array(name, value)):
        raise InvalidInput(f"{name} must be on the host, as in the example; move it there")
    return array


def _import_array(name: str, value: Any) -> Array:
    if isinstance(value, np.ndarray | np.generic | list | tuple):
        if isinstance(value, list | tuple) and value and is_torch_tensor(value[0]):
            value = [as_array(name, item) for item in value]
        try:
            return np.asarray(value)
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"{name} is not one rectangular array: {error}") from None
    if not hasattr(value, "__dlpack_device__"):
        raise checks.refuse(name, "a NumPy or CuPy array, or a tensor with DLPack", value)

    kind, index = value.__dlpack_device__()
    if is_torch_tensor(value):
        _refuse_tracing()
        value = value.detach()
    if kind in DLPACK_ON_HOST:
        try:
            return _from_host_torch(value) if is_torch_tensor(value) else np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError) as error:
            raise InvalidInput(
                f"{name} cannot be read as an array ({error}); pass a dense float32 one"
            ) from None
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


def _from_host_torch(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    # NumPy takes no bfloat16 from another library, so it crosses as integers.
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(dtype_named("bfloat16"))
    return tensor.numpy()
