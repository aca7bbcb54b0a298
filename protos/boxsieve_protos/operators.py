"""The operators that RunOperator serves, and their scalar arguments as messages."""

import inspect
from collections.abc import Collection
from functools import cache

from boxsieve import InvalidInput, ops
from boxsieve.engine import checks
from boxsieve_protos.v1 import postprocess_pb2 as pb

OPERATORS: tuple[str, ...] = tuple(ops.__all__)

Scalar = bool | int | float | str | None


@cache
def remote_signature(name: str) -> inspect.Signature:
    """The operator's signature, less `device`, which is the server's to choose."""
    signature = inspect.signature(getattr(ops, name))
    return signature.replace(parameters=[p for p in signature.parameters.values() if p.name != "device"])


def check_argument_names(name: str, given: Collection[str]) -> None:
    """Refuse an unknown operator, and an argument that is unknown or missing."""
    valid = remote_signature(checks.choice("the operator", name, OPERATORS)).parameters
    for argument in given:
        checks.choice(f"an argument of {name}", argument, valid)
    missing = [p.name for p in valid.values() if p.default is p.empty and p.name not in given]
    if missing:
        raise InvalidInput(f"{name} is missing {' and '.join(missing)}; its arguments are {', '.join(valid)}")


def encode_parameter(name: str, value: Scalar) -> pb.Parameter:
    if isinstance(value, bool):
        return pb.Parameter(name=name, bool_value=value)
    if isinstance(value, int):
        return pb.Parameter(name=name, int_value=checks.integer(name, value, -(2**63), checks.INT64_MAX))
    if isinstance(value, float):
        return pb.Parameter(name=name, float_value=value)
    return pb.Parameter(name=name, string_value=value)


def decode_parameter(message: pb.Parameter) -> Scalar:
    kind = message.WhichOneof("value")
    return getattr(message, kind) if kind else None
