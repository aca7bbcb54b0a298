"""The protocol's datatypes, and the arrays that a request's contents hold."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve import InvalidInput
from boxsieve.engine import checks
from boxsieve_protos.inference import messages_pb2 as pb
from boxsieve_protos.tensors import checked_shape, dtype_named, label, view_bytes
from boxsieve_server.config.models import TensorSpec

# Each datatype's dtype, and the field of typed contents that holds it.
_TYPES: dict[str, tuple[Any, str | None]] = {
    "FP32": (np.float32, "fp32_contents"),
    "FP16": (np.float16, None),
    "BF16": (dtype_named("bfloat16"), None),
    "FP64": (np.float64, "fp64_contents"),
    "INT8": (np.int8, "int_contents"),
    "INT16": (np.int16, "int_contents"),
    "INT32": (np.int32, "int_contents"),
    "INT64": (np.int64, "int64_contents"),
    "UINT8": (np.uint8, "uint_contents"),
    "UINT16": (np.uint16, "uint_contents"),
    "UINT32": (np.uint32, "uint_contents"),
    "UINT64": (np.uint64, "uint64_contents"),
}
DATATYPES = {np.dtype(dtype): name for name, (dtype, _) in _TYPES.items()} | {
    np.dtype(bool): "BOOL",
    np.dtype(object): "BYTES",
}
# Integers are decoded one by one on the event loop.
_MAX_TYPED_INTEGERS = 2**21

Input = pb.ModelInferRequest.InferInputTensor


def spec_of(tensor: Input) -> TensorSpec:
    name, datatype = tensor.name, tensor.datatype
    if datatype not in _TYPES:
        checks.choice(f"the datatype of {label(name)}", datatype, _TYPES)
    return TensorSpec(checked_shape(name, tensor.shape), np.dtype(_TYPES[datatype][0]))


def from_raw(tensor: Input, data: bytes | memoryview) -> NDArray[Any]:
    spec = spec_of(tensor)
    return view_bytes(tensor.name, data, spec.shape, spec.dtype)


def from_typed(tensor: Input) -> NDArray[Any]:
    name, spec = label(tensor.name), spec_of(tensor)
    field, count = _TYPES[tensor.datatype][1], prod(spec.shape)
    if field is None:
        raise InvalidInput(f"{name} is {tensor.datatype}, so its values must be in raw_input_contents")
    found = {each.name: len(values) for each, values in tensor.contents.ListFields()}
    if found != ({field: count} if count else {}):
        got = " and ".join(f"{length} in {each}" for each, length in found.items()) or "none"
        raise InvalidInput(
            f"{name} must have {count} values in {field} for the shape {list(spec.shape)}, or its bytes in "
            f"raw_input_contents, got {got}"
        )
    if spec.dtype.kind == "f":
        return _floats(tensor.contents, count, spec.dtype).reshape(spec.shape)
    return _integers(name, getattr(tensor.contents, field), spec.dtype).reshape(spec.shape)


def _floats(contents: pb.InferTensorContents, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Serialized, a message's only field ends with its raw values, so no Python float is ever made."""
    contents.DiscardUnknownFields()
    data = contents.SerializeToString()
    return np.frombuffer(data, dtype, count, len(data) - count * dtype.itemsize)


def _integers(name: str, values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    if len(values) > _MAX_TYPED_INTEGERS:
        raise InvalidInput(
            f"{name} must have at most {_MAX_TYPED_INTEGERS} integers as typed contents, got {len(values)}; "
            "send its bytes in raw_input_contents"
        )
    try:
        return np.fromiter(values, dtype, len(values))
    except OverflowError:
        raise InvalidInput(f"{name} has a value outside the range of {DATATYPES[dtype]}") from None
