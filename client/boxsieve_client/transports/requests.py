"""`EncodedRequest`: a request whose inputs are captured, and the reading of its reply."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import grpc

from boxsieve_client.answers import Answer
from boxsieve_client.transports.device_memory import Array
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


class WholeFrame(NamedTuple):
    """What to send in place of a prefiltered frame, if its model has changed since."""

    header: bytes
    arrays: dict[str, Array]


@dataclass(slots=True)
class EncodedRequest:
    """One request.

    Attributes:
        deliver: Moves a host result to where the caller's input was.
        header, copies: With `slots`, the body less its inputs, and those, in case they must go inline.
        slots: Each with the stamp that it was given when it was filled.
        expires: When the frame passes its age limit, by `time.monotonic()`.
    """

    rpc: Rpc
    body: bytes
    deliver: Callable[[Any], Any] | None = None
    header: bytes = b""
    slots: dict[Slot, bytes] | None = None
    copies: dict[str, Array] | None = None
    whole: WholeFrame | None = None
    expires: float | None = None

    def body_now(self) -> bytes:
        """A frame that is too old still goes, without its tensors, so that the server counts it."""
        if self.expires is None:
            return self.body
        seconds = max(self.expires - (now := time.monotonic()), 0)
        limit = pb.PostprocessRequest(max_queue_seconds=seconds, sent_at_seconds=now).SerializeToString()
        return limit + self.body if seconds else limit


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
