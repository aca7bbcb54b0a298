"""`client.ops`: the functions of `boxsieve.ops`, run by the server."""

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxsieve import InvalidInput, ops
from boxsieve.engine import as_array, checks
from boxsieve_client.transports.device_memory import Array, gpu_of
from boxsieve_protos.operators import (
    OPERATORS,
    Scalar,
    check_argument_names,
    encode_parameter,
    remote_signature,
)
from boxsieve_protos.v1 import postprocess_pb2 as pb

# As in the library: a list of whole numbers is float32 here, and torch in gives torch out there.
_FLOAT_ARGUMENTS = ("boxes", "scores", "data")
_TORCH_OPERATORS = ("nms", "batched_nms")


@dataclass(frozen=True)
class OperatorCall:
    header: bytes
    arrays: dict[str, Array]
    wants_torch: bool

    def finish(self, result: Any) -> Any:
        if not self.wants_torch:
            return result
        torch = sys.modules["torch"]
        return torch.from_numpy(result) if gpu_of(result) is None else torch.from_dlpack(result)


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
            arrays[argument] = array = as_array(argument, value)
            if argument in _FLOAT_ARGUMENTS and isinstance(value, list | tuple) and array.dtype.kind == "i":
                arrays[argument] = array.astype(np.float32)
    tensor_type = getattr(sys.modules.get("torch"), "Tensor", ())
    wants_torch = name in _TORCH_OPERATORS and isinstance(arguments["boxes"], tensor_type)
    return OperatorCall(request.SerializeToString(), arrays, wants_torch)
