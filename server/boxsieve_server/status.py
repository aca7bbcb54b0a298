"""The one place where an exception becomes a gRPC status."""

import logging

from grpc import StatusCode

from boxsieve import InvalidInput
from boxsieve.limits import ResultTooLarge
from boxsieve_server import errors

log = logging.getLogger(__name__)

# A status travels percent-encoded in a header, and clients drop headers above 8 KiB.
_MAX_MESSAGE_BYTES = 2000

# The first match wins.
_CODES: tuple[tuple[type[BaseException], StatusCode, str], ...] = (
    (ResultTooLarge, StatusCode.INVALID_ARGUMENT, "{} (the server's limit is --max-result-bytes)"),
    (InvalidInput, StatusCode.INVALID_ARGUMENT, "{}"),
    (errors.Unauthenticated, StatusCode.UNAUTHENTICATED, "{}"),
    (errors.UnknownModel, StatusCode.NOT_FOUND, "{}"),
    (errors.OverLimit, StatusCode.RESOURCE_EXHAUSTED, "{}"),
    (MemoryError, StatusCode.RESOURCE_EXHAUSTED, "the server ran out of memory; send a smaller batch. {}"),
    (errors.NotServing, StatusCode.UNAVAILABLE, "{}"),
    (errors.Expired, StatusCode.DEADLINE_EXCEEDED, "{}"),
    (errors.RegionUnavailable, StatusCode.FAILED_PRECONDITION, "{}"),
)


def status_of(error: BaseException) -> tuple[StatusCode, str]:
    """The code and message for the caller. An error that is not the caller's doing is logged."""
    status = _look_up(error)
    # A traceback holds the request's tensors in a cycle, where they would outlive their share of the budget.
    error.__traceback__ = error.__context__ = error.__cause__ = None
    return status


def _look_up(error: BaseException) -> tuple[StatusCode, str]:
    for kind, code, template in _CODES:
        if isinstance(error, kind):
            message = template.format(error).encode(errors="replace")
            return code, message[:_MAX_MESSAGE_BYTES].decode(errors="ignore")
    log.error("a request failed", exc_info=error)
    return StatusCode.INTERNAL, f"the server failed with {type(error).__name__}; its log has the details"
