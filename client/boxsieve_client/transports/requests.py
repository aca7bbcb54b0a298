"""`EncodedRequest`: a request whose inputs are captured, and the reading of its reply."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import grpc

from boxsieve.engine import Array
from boxsieve_client.answers import Answer
from boxsieve_client.transports.slots import Slot
from boxsieve_protos.detections import decode_detections
from boxsieve_protos.tensors import decode_tensor
from boxsieve_protos.v1 import postprocess_pb2 as pb

_STATUS_BY_NUMBER = {code.value[0]: code for code in grpc.StatusCode}


@dataclass(frozen=True)
class Rpc:
    """A method. If its request has tensors, they are in a field `inputs`."""

    name: str
    request_type: Any
    read_reply: Callable[[bytes], Answer]


@dataclass(slots=True)
class EncodedRequest:
    """One request.

    Attributes:
        header: The serialized request, less its inputs.
        body: All of it.
        shared: The inputs that wait in `slots`, by name.
        deliver: Moves a host result to where the caller's input was.
    """

    rpc: Rpc
    header: bytes
    body: bytes
    slots: list[Slot] = field(default_factory=list)
    shared: dict[str, Array] = field(default_factory=dict)
    deliver: Callable[[Any], Any] | None = None
    frame_id: str = ""


def _success(result: Any, timing: pb.Timing) -> Answer:
    return Answer(grpc.StatusCode.OK, result, "", timing.queue_seconds, timing.compute_seconds)


def _read_detections(reply: bytes) -> Answer:
    response = pb.PostprocessResponse.FromString(reply)
    if response.HasField("error"):
        status = _STATUS_BY_NUMBER.get(response.error.code, grpc.StatusCode.UNKNOWN)
        return Answer(status, message=response.error.message)
    return _success(decode_detections(response.detections), response.timing)


def _read_outputs(reply: bytes) -> Answer:
    response = pb.RunOperatorResponse.FromString(reply)
    outputs = tuple(decode_tensor(tensor).copy() for tensor in response.outputs)
    return _success(outputs[0] if len(outputs) == 1 else outputs, response.timing)


def _read_merged(reply: bytes) -> Answer:
    response = pb.MergeResponse.FromString(reply)
    return _success(decode_detections(response.detections), response.timing)


MERGE = Rpc("Merge", pb.MergeRequest, _read_merged)
POSTPROCESS = Rpc("Postprocess", pb.PostprocessRequest, _read_detections)
RUN_OPERATOR = Rpc("RunOperator", pb.RunOperatorRequest, _read_outputs)
