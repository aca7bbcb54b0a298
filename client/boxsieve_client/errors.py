"""A gRPC status as the exception that a caller sees."""

import grpc

from boxsieve import InvalidInput

CLOSED_CHANNEL = (ValueError, grpc.aio.UsageError)
"""What gRPC raises for a call that is made while another thread or task closes its channel."""

SIZE_FLAGS = "--max-message-bytes, or less if --max-in-flight-bytes is small"

_CALLERS_FAULT = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND)


class ServiceError(grpc.RpcError):
    """A call failed for a reason other than bad input. `code()` and `details()` are its gRPC status."""

    def __init__(self, code: grpc.StatusCode, details: str) -> None:
        super().__init__(code, details)
        self._code, self._details = code, details

    def code(self) -> grpc.StatusCode:
        return self._code

    def details(self) -> str:
        return self._details

    def __str__(self) -> str:
        return f"{self._code.name}: {self._details}"


class FrameDropped(ServiceError):
    """A stream yields this, and never raises it, for a frame that was older than its `max_age_seconds`."""


def error_for(code: grpc.StatusCode, details: str) -> InvalidInput | ServiceError:
    return InvalidInput(details) if code in _CALLERS_FAULT else ServiceError(code, details)


def is_oversized(error: grpc.RpcError) -> bool:
    """Whether this is gRPC's own refusal of a message, which names no flag and has no trailer."""
    return error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in (error.details() or "")


def service_error(error: grpc.RpcError) -> ServiceError:
    advice = f"; the server's limit is {SIZE_FLAGS}" if is_oversized(error) else ""
    return ServiceError(error.code(), f"{error.details() or ''}{advice}")


def ended_early() -> ServiceError:
    return ServiceError(grpc.StatusCode.UNAVAILABLE, "the stream ended before every frame was answered")


def client_closed() -> ServiceError:
    return ServiceError(grpc.StatusCode.CANCELLED, "the client was closed; make a new one")
