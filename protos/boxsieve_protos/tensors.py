"""Arrays as `Tensor` messages, and back."""

import math
import reprlib
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve import InvalidInput
from boxsieve.engine import checks
from boxsieve_protos.v1 import postprocess_pb2 as pb

MAX_RANK = 32

_NAMES = {number: name.split("_")[-1].lower() for name, number in pb.DataType.items() if number}
_DATA_TYPES: dict[str, Any] = {name: number for number, name in _NAMES.items()}
_DTYPE_NAMES = ", ".join(_DATA_TYPES)


def label(name: str) -> str:
    """How an error calls a tensor."""
    return f"the tensor {reprlib.repr(name)}" if name else "the tensor"


def describe(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> pb.Tensor:
    """The message for an array, as yet without contents."""
    data_type = _data_type(dtype)
    if data_type is None:
        raise InvalidInput(f"{label(name)} must have one of the dtypes {_DTYPE_NAMES}, got {dtype}")
    return pb.Tensor(name=name, data_type=data_type, shape=shape)


@lru_cache(64)
def _data_type(dtype: np.dtype[Any]) -> Any:
    return _DATA_TYPES.get(dtype.name) if dtype.isnative else None


def serialize_with(message: bytes, field_number: int, arrays: Iterable[tuple[str, NDArray[Any]]]) -> bytes:
    """A serialized message, with named host arrays added to one of its repeated `Tensor` fields.

    Going through a message would copy each array three times. Serialized fields can be
    concatenated, so here one join does it.
    """
    parts: list[Any] = [message]
    for name, array in arrays:
        parts.append(_opening(field_number, name, array.shape, array.dtype))
        dense = np.ascontiguousarray(array)
        parts.append(dense if dense.dtype.isbuiltin == 1 else dense.reshape(-1).view(np.uint8))
    return b"".join(parts)


@lru_cache(1024)
def _opening(field_number: int, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    """All of a serialized `Tensor` field that comes before its elements."""
    size = math.prod(shape) * dtype.itemsize
    header = describe(name, shape, dtype).SerializeToString() + field_prefix(
        pb.Tensor.DATA_FIELD_NUMBER, size
    )
    return field_prefix(field_number, len(header) + size) + header


@lru_cache(1024)
def field_prefix(field_number: int, length: int) -> bytes:
    """The tag and length that precede a length-delimited field numbered below 16."""
    prefix = bytearray([field_number << 3 | 2])
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    prefix.append(length)
    return bytes(prefix)


def dtype_of(tensor: pb.Tensor) -> np.dtype[Any]:
    name = _NAMES.get(tensor.data_type)
    if name is None:
        raise checks.refuse(
            f"the data_type of {label(tensor.name)}", f"one of {_DTYPE_NAMES}", tensor.data_type
        )
    return dtype_named(name)


@cache
def dtype_named(name: str) -> np.dtype[Any]:
    """ml_dtypes is slow to import, so only bfloat16 loads it."""
    return np.dtype(import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


def checked_shape(name: str, sizes: Sequence[int]) -> tuple[int, ...]:
    """A shape that NumPy can hold, even where an empty axis hides the size of the others."""
    if len(sizes) > MAX_RANK:
        raise InvalidInput(f"{label(name)} must have at most {MAX_RANK} axes, got {len(sizes)}")
    shape = tuple(sizes[:])
    if shape and min(shape) < 0:
        raise checks.refuse(f"the shape of {label(name)}", "free of negative sizes", shape)
    if math.prod(filter(None, shape)) >= 2**59:
        raise checks.refuse(f"the shape of {label(name)}", "small enough to address", shape)
    return shape


def view_bytes(name: str, data: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The array that a buffer holds. It shares the buffer, unless it is of bools."""
    needed = math.prod(shape) * dtype.itemsize
    if len(data) != needed:
        raise InvalidInput(
            f"{label(name)} must have {needed} bytes of data for the shape {list(shape)} in {dtype}, "
            f"got {len(data)}; check its shape and data_type"
        )
    if dtype.kind == "b":  # Compiled code takes a bool to be exactly 0 or 1.
        return np.ndarray(shape, np.uint8, data).astype(dtype)
    return np.ndarray(shape, dtype, data)


def decode_tensor(tensor: pb.Tensor) -> NDArray[Any]:
    """The array of a tensor that carries its data. It may be read-only."""
    name = tensor.name
    return view_bytes(name, tensor.data, checked_shape(name, tensor.shape), dtype_of(tensor))
