"""Takes callers' tensors as NumPy or CuPy arrays, without copying them."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from boxsieve import checks
from boxsieve.arrays import BFLOAT16, Array, is_torch_tensor, on_host
from boxsieve.errors import InvalidInput
from boxsieve.heads.head import Head

_DLPACK_HOST, _DLPACK_CUDA, _DLPACK_PINNED, _DLPACK_MANAGED = 1, 2, 3, 13

_REQUIRED_NAMES = {"boxes_scores": ("boxes", "scores"), "detr": ("boxes", "scores")}


def as_array(name: str, value: Any) -> Array:
    if type(value) is not np.ndarray:
        if type(value) is getattr(sys.modules.get("cupy"), "ndarray", None):  # Asking DLPack would call CUDA.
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
        try:
            return np.asarray(value)
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"{name} is not one rectangular array: {error}") from None
    if not hasattr(value, "__dlpack_device__"):
        raise checks.refuse(name, "a NumPy or CuPy array, or a tensor with DLPack", value)

    kind, index = value.__dlpack_device__()
    if is_torch_tensor(value):
        value = value.detach()
    if kind in (_DLPACK_HOST, _DLPACK_PINNED):
        try:
            return _from_host_torch(value) if is_torch_tensor(value) else np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError) as error:
            raise InvalidInput(
                f"{name} cannot be read as an array ({error}); pass a dense float32 one"
            ) from None
    if kind not in (_DLPACK_CUDA, _DLPACK_MANAGED):
        raise InvalidInput(
            f"{name} is on DLPack device type {int(kind)}; move it to the CPU or a CUDA device"
        )
    from boxsieve.cuda.streams import import_tensor

    return import_tensor(value, index)


def _from_host_torch(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    # NumPy takes no bfloat16 from another library, so it crosses as integers.
    return (
        tensor.view(torch.int16).numpy().view(BFLOAT16) if tensor.dtype == torch.bfloat16 else tensor.numpy()
    )


def named_arrays(inputs: Any, head: Head, take: Callable[[str, Any], Array] = as_array) -> dict[str, Array]:
    """The inputs under the layout's own names. A one-tensor layout's is "output"."""
    required = _REQUIRED_NAMES.get(head.layout)
    if required is None:
        return {"output": take("inputs", _only_tensor(inputs, head))}
    allowed = (*required, "anchors") if head.layout == "boxes_scores" else required
    if not isinstance(inputs, Mapping) or not set(required) <= inputs.keys() <= set(allowed):
        got = f"the names {checks.shown(list(inputs))}" if isinstance(inputs, Mapping) else "no mapping"
        anchors = ', and "anchors" if the boxes are deltas' if "anchors" in allowed else ""
        raise InvalidInput(
            f'inputs for the layout {head.layout} must be {{"boxes": ..., "scores": ...}}{anchors}, got {got}'
        )
    return {name: take(name, inputs[name]) for name in allowed if name in inputs}


def _only_tensor(inputs: Any, head: Head) -> Any:
    if hasattr(inputs, "strides") or not isinstance(inputs, Mapping):
        return inputs
    if len(inputs) != 1:
        raise InvalidInput(
            f"inputs for the layout {head.layout} must be one tensor, got the names "
            f"{checks.shown(list(inputs))}; pass only the detection output"
        )
    return next(iter(inputs.values()))
