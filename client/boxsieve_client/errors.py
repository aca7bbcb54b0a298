"""A gRPC status as the exception that a caller sees."""

import grpc

from boxsieve import InvalidInput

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


def error_for(code: grpc.StatusCode, details: str) -> InvalidInput | ServiceError:
    return InvalidInput(details) if code in _CALLERS_FAULT else ServiceError(code, details)


def service_error(error: grpc.RpcError) -> ServiceError:
    return ServiceError(error.code(), error.details() or "")


def ended_early() -> ServiceError:
    return ServiceError(grpc.StatusCode.UNAVAILABLE, "the stream ended before every frame was answered")
