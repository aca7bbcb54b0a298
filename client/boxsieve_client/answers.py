"""`Answer`: everything known about how one request ended. Not public; the load tester reads it."""

from dataclasses import dataclass
from typing import Any

import grpc

from boxsieve import InvalidInput
from boxsieve_client.errors import FrameDropped, error_for
from boxsieve_client.frame import label_of, with_id

ON_ERROR = ("raise", "yield")


@dataclass(slots=True)
class Answer:
    """A result or a failure.

    Attributes:
        status: The gRPC status. Input that the client itself refused is INVALID_ARGUMENT.
        result: The `Detections`, or an operator's outputs, if the status is OK.
        message: Why not, otherwise.
        queue_seconds, compute_seconds: The server's own measures, if the status is OK.
        frame_id, was_dropped: On a stream, the `Frame`'s id, and whether it passed its age limit.
    """

    status: grpc.StatusCode
    result: Any = None
    message: str = ""
    queue_seconds: float = 0.0
    compute_seconds: float = 0.0
    frame_id: object = None
    was_dropped: bool = False

    @classmethod
    def failure(cls, error: InvalidInput | grpc.RpcError) -> "Answer":
        if isinstance(error, InvalidInput):
            return cls(grpc.StatusCode.INVALID_ARGUMENT, message=str(error))
        return cls(error.code(), message=error.details() or "")

    def unwrap(self) -> Any:
        """The result, or raises the error."""
        if self.status is not grpc.StatusCode.OK:
            raise error_for(self.status, self.message)
        return self.result

    def for_stream(self, on_error: str) -> Any:
        """The result; or the error, raised or returned. Either has the frame's `id`."""
        if self.status is grpc.StatusCode.OK:
            return with_id(self.result, self.frame_id)
        label = label_of(self.frame_id)
        message = f"frame {label!r}: {self.message}" if label else self.message
        error: Any = (FrameDropped if self.was_dropped else error_for)(self.status, message)
        error.id = self.frame_id
        if on_error == "raise" and not self.was_dropped:
            raise error
        return error
