"""`client.ops`: the functions of `boxsieve.ops`, run by the server."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from boxsieve.arrays import as_array

from boxsieve import InvalidInput, checks, ops
from boxsieve.detections import Array
from boxsieve_protos.operators import (
    OPERATORS,
    Scalar,
    check_argument_names,
    encode_parameter,
    remote_signature,
)
from boxsieve_protos.v1 import postprocess_pb2 as pb


@dataclass(frozen=True)
class OperatorCall:
    header: bytes
    arrays: dict[str, Array]
    deliver: Callable[[Any], Any] | None


class UnknownOperator(InvalidInput, AttributeError):
    """Bad input, and also what `hasattr` expects."""


class RemoteOps:
    """Each attribute has its namesake's signature, less `device`."""

    def __init__(self, run: Callable[[OperatorCall], Any]) -> None:
        self._run = run

    def __dir__(self) -> list[str]:
        return list(OPERATORS)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in OPERATORS:
            raise UnknownOperator(checks.refuse("the operator", f"one of {', '.join(OPERATORS)}", name))
        signature, run = remote_signature(name), self._run

        @functools.wraps(getattr(ops, name))
        def remote(*positional: Any, **keywords: Any) -> Any:
            check_argument_names(name, [*list(signature.parameters)[: len(positional)], *keywords])
            return run(_operator_call(name, signature.bind(*positional, **keywords).arguments))

        vars(remote)["__signature__"] = signature
        setattr(self, name, remote)
        return remote


def _operator_call(name: str, arguments: dict[str, Any]) -> OperatorCall:
    request = pb.RunOperatorRequest(name=name)
    arrays = {}
    for argument, given in arguments.items():
        value = given.item() if isinstance(given, np.generic) else given
        if isinstance(value, Scalar):
            request.parameters.append(encode_parameter(argument, value))
        else:
            arrays[argument] = as_array(argument, value)
    return OperatorCall(request.SerializeToString(), arrays, None)
