"""When a request is sent again. That is always safe, since a server keeps nothing of a request.

gRPC retries unary calls itself. It cannot retry a stream that has had an answer, so `Backlog` does.
"""

import random
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from boxsieve_client.errors import ended_early, is_oversized, service_error
from boxsieve_protos.rpc import NEVER_RETRY

_ATTEMPTS = 5  # The most that gRPC allows.
_FIRST_PAUSE_S, _GROWTH, _LONGEST_PAUSE_S = 0.05, 2.5, 1.0
# A server that is stopping cancels the calls that it has received but not yet begun.
_PASSING = ("UNAVAILABLE", "RESOURCE_EXHAUSTED", "CANCELLED")
# A proxy whose server dies resets the stream, which gRPC reports as one of the last two.
_CUTS = (*_PASSING, "INTERNAL", "UNKNOWN")

RETRY_POLICY = {
    "maxAttempts": _ATTEMPTS,
    "initialBackoff": f"{_FIRST_PAUSE_S}s",
    "backoffMultiplier": _GROWTH,
    "maxBackoff": f"{_LONGEST_PAUSE_S}s",
    "retryableStatusCodes": _PASSING,
}
# Retries stop once failures are 500 ahead of a tenth of the successes, so that they cannot feed an overload.
RETRY_THROTTLING = {"maxTokens": 1000, "tokenRatio": 0.1}


class Backlog:
    """A stream's unanswered requests, oldest first, and the outbox from which its current call sends them.

    One thread or task may `add` and `end` while another does the rest.

    Args:
        new_outbox: Makes a queue, of either kind. It is given requests, and None after the last.
        resume_timeout_s: How long a stream that has had an answer tries for the next; None for not at all.
    """

    def __init__(self, new_outbox: Callable[[], Any], resume_timeout_s: float | None) -> None:
        self._new_outbox, self._resume_timeout_s = new_outbox, resume_timeout_s
        self._requests: deque[Any] = deque()
        self._outbox = new_outbox()
        self._lock = threading.Lock()
        self._ended = self._ever_answered = False
        self._failure_count, self._first_failure = 0, 0.0

    def add(self, request: Any) -> None:
        with self._lock:
            self._requests.append(request)
            self._outbox.put_nowait(request)

    def end(self) -> None:
        with self._lock:
            self._ended = True
            self._outbox.put_nowait(None)

    def answered(self) -> None:
        self._requests.popleft()
        self._ever_answered, self._failure_count = True, 0

    def next_outbox(self) -> Any:
        """End the current call's requests. For the next: all that is unanswered, and whatever is added."""
        with self._lock:
            self._outbox.put_nowait(None)
            self._outbox = self._new_outbox()
            for request in [*self._requests, *([None] if self._ended else [])]:
                self._outbox.put_nowait(request)
            return self._outbox

    def pause_after(self, error: Any) -> float:
        """The seconds to wait before the next call, given how this one ended: a `grpc.RpcError`, or None.

        Raises `ServiceError` if there is to be no next call.
        """
        if not self._failure_count:
            self._first_failure = time.monotonic()
        self._failure_count += 1
        if not (self._may_go_on() and (error is None or _is_cut(error))):
            raise (ended_early() if error is None else service_error(error)) from None
        pause = _FIRST_PAUSE_S * _GROWTH ** min(self._failure_count - 1, _ATTEMPTS)
        return min(pause, _LONGEST_PAUSE_S) * random.uniform(0.8, 1.2)

    def _may_go_on(self) -> bool:
        if self._resume_timeout_s is None:
            return False
        if self._ever_answered:
            return time.monotonic() - self._first_failure < self._resume_timeout_s
        return self._failure_count < _ATTEMPTS  # Perhaps a wrong address, which should not take long to tell.


def _is_cut(error: Any) -> bool:
    if is_oversized(error):
        return False
    return error.code().name in _CUTS and NEVER_RETRY not in map(tuple, error.trailing_metadata() or ())
