"""`Answer`: everything known about how one request ended. Not public; the load tester reads it.

`AsyncClient._answer` and `AsyncClient._answers` take the arguments of `postprocess` and `stream` (less
`on_error`), and give an `Answer` where those give `Detections` or an error. They still raise for a
bad head or options, and `_answers` raises `ServiceError` when the stream itself breaks.
"""

from dataclasses import dataclass
from typing import Any

import grpc

from boxsieve import InvalidInput
from boxsieve_client.errors import error_for

ON_ERROR = ("raise", "yield")


@dataclass(slots=True)
class Answer:
    """A result or a failure.

    Attributes:
        status: The gRPC status. Input that the client itself refused is INVALID_ARGUMENT.
        result: The `Detections`, or an operator's outputs, if the status is OK.
        message: Why not, otherwise.
        queue_seconds, compute_seconds: The server's own measures, if the status is OK.
    """

    status: grpc.StatusCode
    result: Any = None
    message: str = ""
    queue_seconds: float = 0.0
    compute_seconds: float = 0.0

    @classmethod
    def failure(cls, error: InvalidInput | grpc.RpcError) -> "Answer":
        if isinstance(error, InvalidInput):
            return cls(grpc.StatusCode.INVALID_ARGUMENT, message=str(error))
        return cls(error.code(), message=error.details() or "")

    def labelled(self, frame_id: str) -> "Answer":
        if frame_id and self.status is not grpc.StatusCode.OK:
            self.message = f"frame {frame_id!r}: {self.message}"
        return self

    def unwrap(self, on_error: str = "raise") -> Any:
        """The result; or the error, raised or returned."""
        if self.status is grpc.StatusCode.OK:
            return self.result
        error = error_for(self.status, self.message)
        if on_error == "raise":
            raise error
        return error
