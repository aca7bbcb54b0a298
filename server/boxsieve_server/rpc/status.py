"""The one place where an exception becomes a gRPC status."""

import asyncio
from typing import NamedTuple

from grpc import StatusCode

from boxsieve import InvalidInput
from boxsieve_protos.rpc import NEVER_RETRY
from boxsieve_server import errors

# A status travels percent-encoded in a header, and clients drop headers above 8 KiB.
_MAX_MESSAGE_BYTES = 2000

# The first match wins.
_CODES: tuple[tuple[type[BaseException], StatusCode, str], ...] = (
    (errors.ReplyTooLarge, StatusCode.INVALID_ARGUMENT, "{} (the server's limit is --max-result-bytes)"),
    (InvalidInput, StatusCode.INVALID_ARGUMENT, "{}"),
    (errors.Unauthenticated, StatusCode.UNAUTHENTICATED, "{}"),
    (errors.UnknownModel, StatusCode.NOT_FOUND, "{}"),
    (errors.UnknownService, StatusCode.NOT_FOUND, "{}"),
    (errors.OverLimit, StatusCode.RESOURCE_EXHAUSTED, "{}"),
    (errors.TooLarge, StatusCode.RESOURCE_EXHAUSTED, "{}"),
    (MemoryError, StatusCode.RESOURCE_EXHAUSTED, "the server ran out of memory; send a smaller batch. {}"),
    (errors.NotServing, StatusCode.UNAVAILABLE, "{}"),
    (errors.Expired, StatusCode.DEADLINE_EXCEEDED, "{}"),
    (errors.Dropped, StatusCode.DEADLINE_EXCEEDED, "dropped: it was older than its age limit"),
    (errors.ModelChanged, StatusCode.ABORTED, "{}"),
    (errors.RegionUnavailable, StatusCode.FAILED_PRECONDITION, "{}"),
    (asyncio.CancelledError, StatusCode.CANCELLED, "the caller left, or sent more than --max-message-bytes"),
)


class Status(NamedTuple):
    """The arguments of gRPC's `abort`."""

    code: StatusCode
    message: str
    trailers: tuple[tuple[str, str], ...] = ()


def status_of(error: BaseException) -> Status:
    for kind, code, template in _CODES:
        if isinstance(error, kind):
            message = template.format(error).encode(errors="replace")[:_MAX_MESSAGE_BYTES]
            return Status(code, message.decode(errors="ignore"), (NEVER_RETRY,) * (kind is errors.TooLarge))
    return Status(
        StatusCode.INTERNAL, f"the server failed with {type(error).__name__}; its log has the details"
    )
