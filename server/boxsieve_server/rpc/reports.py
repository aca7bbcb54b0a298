"""How each request ended, for the metrics and the log."""

import logging
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from grpc import StatusCode

from boxsieve_protos.rpc import MAX_ID_LENGTH
from boxsieve_server.errors import Dropped, ModelChanged
from boxsieve_server.observability.logs import fields
from boxsieve_server.observability.metrics import Metrics
from boxsieve_server.rpc.status import Status, status_of

log = logging.getLogger(__name__)

_ID_KEY = "x-request-id"
# An overloaded server must not spend itself on saying so.
_MOST_FAILURES_LOGGED_A_SECOND = 20


@dataclass(slots=True)
class RequestRecord:
    """A unary call or one frame of a stream. `id` is the message's own, once that has been read.

    `metadata` must be taken while the call is open, since gRPC may free it when the caller leaves.
    """

    method: str
    context: Any
    metadata: Iterable[tuple[str, Any]] = ()
    id: str = ""
    model: str = ""
    began: float = field(default_factory=time.perf_counter)


class Reporter:
    """Used on the event loop only."""

    def __init__(self, metrics: Metrics | None, log_requests: str) -> None:
        self.metrics, self._log_requests = metrics, log_requests
        self._second = self._failures_this_second = 0

    def succeeded(self, record: RequestRecord) -> None:
        if self.metrics:
            self.metrics.record_request(record.method, record.model, "OK", time.perf_counter() - record.began)
        if self._log_requests == "all":
            log.info("answered", extra=_described(record, StatusCode.OK))

    def failed(self, record: RequestRecord, error: BaseException) -> Status:
        """Returns what to tell the caller."""
        status = status_of(error)
        if status.code is StatusCode.CANCELLED and record.context.time_remaining() == 0:
            status = status._replace(code=StatusCode.DEADLINE_EXCEEDED)
        if self.metrics:
            self.metrics.record_request(
                record.method, record.model, status.code.name, time.perf_counter() - record.began
            )
            if isinstance(error, Dropped):
                self.metrics.dropped_frames.inc()
        if status.code is StatusCode.INTERNAL:
            extra = _described(record, status.code)
            log.error("a request failed", exc_info=error, extra=extra)
            status = status._replace(message=f"{status.message}, under the request id {record.id!r}")
        elif isinstance(error, Dropped | ModelChanged) and self._log_requests != "all":
            pass  # The client asked for this outcome, and goes on from it.
        elif self._logs_this_failure():
            log.warning("not answered", extra=_described(record, status.code, reason=status.message))
        # A traceback holds the request's tensors in a cycle, where they would outlive their share.
        error.__traceback__ = error.__context__ = error.__cause__ = None
        return status

    def _logs_this_failure(self) -> bool:
        if self._log_requests != "failed":
            return self._log_requests == "all"
        if (second := int(time.monotonic())) != self._second:
            self._second, self._failures_this_second = second, 0
        self._failures_this_second += 1
        return self._failures_this_second <= _MOST_FAILURES_LOGGED_A_SECOND


def _described(record: RequestRecord, code: StatusCode, **more: str) -> dict[str, Any]:
    stated = (value for key, value in record.metadata if key == _ID_KEY)
    record.id = (record.id or next(stated, "") or secrets.token_hex(8))[:MAX_ID_LENGTH]
    seconds = round(time.perf_counter() - record.began, 6)
    return fields(request_id=record.id, method=record.method, status=code.name, seconds=seconds, **more)
