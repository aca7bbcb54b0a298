"""Whether the server takes calls, how many it has, and the memory that they hold."""

import asyncio
import logging
from collections import Counter

from boxsieve_server.admission.budget import NO_MEMORY, Budget
from boxsieve_server.admission.transfers import Transfers
from boxsieve_server.config.settings import Settings
from boxsieve_server.counters import SharedCounters
from boxsieve_server.errors import NotServing, OverLimit, TooLarge

log = logging.getLogger(__name__)

_DRAIN_POLL_SECONDS = 0.01
# A method without tensors, such as health's Watch, may have one call open for this much of the memory.
_BYTES_A_PLAIN_CALL, _LEAST_PLAIN_CALLS = 2**20, 64


class CallCount:
    """How many calls of one kind are in this process, and in the whole server. A call is a `with` block."""

    def __init__(self, counts: memoryview, worker_index: int, limit: int, kind: str, flag: str) -> None:
        self._counts, self._worker_index, self._limit = counts, worker_index, limit
        self._full = f"the server has its limit of {limit} {kind} ({flag}); retry later, or add a replica"

    def in_this_process(self) -> int:
        return self._counts[self._worker_index]

    def __enter__(self) -> None:
        self._counts[self._worker_index] += 1  # First, so that two workers cannot both take the last.
        if sum(self._counts) > self._limit:
            self.__exit__()
            raise OverLimit(self._full)

    def __exit__(self, *_: object) -> None:
        self._counts[self._worker_index] -= 1


class Admission:
    """Closed until `open`, and again after `close`.

    Attributes:
        drained: Set at shutdown, once admitted work is answered.
    """

    def __init__(self, settings: Settings, counters: SharedCounters) -> None:
        self.settings, index = settings, counters.worker_index
        self.budget = Budget(settings.worker_bytes // 2)
        self._largest, self._size_flag = settings.largest_request, "--max-message-bytes"
        if self._largest < settings.max_message_bytes:
            self._size_flag = "a quarter of each worker's part of --max-in-flight-bytes"
            log.warning("a request may have only %d bytes, %s", self._largest, self._size_flag)
        self.transfers = Transfers(settings, self.budget)
        self.requests = CallCount(
            counters.requests, index, settings.max_requests, "requests", "--max-requests"
        )
        self.streams = CallCount(
            counters.streams, index, settings.max_streams, "open streams", "--max-streams"
        )
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.drained = asyncio.Event()
        self.calls_by_method: Counter[str] = Counter()
        self._opened = False

    def open(self) -> None:
        self._opened = True

    async def close(self) -> None:
        """Refuse new calls, and wait until those inside have left and their replies have been sent.

        gRPC's shutdown then pings each client behind its last reply, and closes the socket on the echo.
        Closed any sooner, the socket would be reset with that reply's tail still in it.
        """
        self.closed.set_result(None)
        while self.requests.in_this_process() or self.streams.in_this_process() or self.transfers.writes:
            await asyncio.sleep(_DRAIN_POLL_SECONDS)

    def end_idle_calls(self) -> None:
        """gRPC's shutdown would wait for them."""
        self.drained.set()
        self.transfers.end_reads(NotServing("the server is shutting down"))

    def check_open(self) -> None:
        if not self._opened:
            raise NotServing("the server is still warming up; retry once its health is SERVING")
        if self.closed.done():
            raise NotServing("the server is shutting down")

    def check_plain_calls(self, method: str) -> None:
        most = max(self.settings.worker_bytes // _BYTES_A_PLAIN_CALL, _LEAST_PLAIN_CALLS)
        if self.calls_by_method[method] > most:
            raise OverLimit(NO_MEMORY)

    def check_size(self, size: int) -> None:
        if size > self._largest:
            raise TooLarge(
                f"the request has {size} bytes, above the server's limit of {self._largest} "
                f"({self._size_flag}); send fewer images at a time"
            )

    def admitted(self, count: CallCount) -> CallCount:
        """For a `with` block around the call."""
        self.check_open()
        return count
