"""The count of calls, and the memory for their bodies.

gRPC cannot tell a body's size before reading it, so room is reserved for what is expected and
corrected once the body is here. Calls past their count are refused; bodies past the byte budget wait
their turn, which holds the sender back through flow control.

Bodies get an eighth of --max-in-flight-bytes, since one took up to eight times its size as gRPC copied it
and the heap fragmented.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from boxsieve_server.admission.budget import Budget, Ticket
from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import NotServing, OverLimit, TooLarge

# Room kept for a body that has not come by then is given to others, so that idle calls starve nobody.
RESERVATION_SECONDS = 2.0
# Streams that are quicker than this cannot fill their half of the budget without filling the event loop too.
_SLOW_FRAME_SECONDS = 0.25


class CallCount:
    """How many calls of one kind are in the server."""

    def __init__(self, limit: int, kind: str, flag: str) -> None:
        self.taken = 0
        self._limit = limit
        self._full = f"the server has its limit of {limit} {kind} ({flag}); retry later, or add a replica"

    def take(self) -> None:
        if self.taken >= self._limit:
            raise OverLimit(self._full)
        self.taken += 1


class Admission:
    """Closed until `open`, and again after `close`.

    Attributes:
        drained: Set at shutdown, once admitted work is answered.
        long_jobs: Where their bodies are counted instead, so that nobody waits minutes for that room.
    """

    def __init__(self, settings: Settings) -> None:
        self.budget = Budget(settings.max_in_flight_bytes // 8)
        self.long_jobs = Budget(self.budget.limit // 2)
        # A guessed body may never come, so each kind of guess can take only half of the budget.
        self._unstated_calls = Budget(self.budget.limit // 2)
        self._next_frames = Budget(self.budget.limit // 2)
        self._small_frame_bytes = self.budget.limit // 8 // settings.max_streams
        # Room kept for slow cameras would stand empty nearly all the time, while quick ones waited for it.
        self._slow_frame_allowance = settings.max_in_flight_bytes // 4 // settings.max_streams
        self.requests = CallCount(settings.max_requests, "requests", "--max-requests")
        self.streams = CallCount(settings.max_streams, "open streams", "--max-streams")
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.drained = asyncio.Event()
        self._max_message_bytes = int(settings.max_message_bytes)
        self._opened = False
        self._empty = asyncio.Event()

    def open(self) -> None:
        self._opened = True

    async def close(self) -> None:
        """Refuse new calls, and wait until those inside have left."""
        self.closed.set_result(None)
        if self.requests.taken or self.streams.taken:
            await self._empty.wait()

    def check_open(self) -> None:
        if not self._opened:
            raise NotServing("the server is still warming up; retry once its health is SERVING")
        if self.closed.done():
            raise NotServing("the server is shutting down")

    def check_size(self, size: int) -> None:
        if size > self._max_message_bytes:
            raise TooLarge(
                f"the request has {size} bytes, above the server's limit of {self._max_message_bytes} "
                "(--max-message-bytes); send fewer images at a time"
            )

    @contextmanager
    def admitted(self, count: CallCount) -> Iterator[None]:
        self.check_open()
        count.take()
        try:
            yield
        finally:
            count.taken -= 1
            if self.closed.done() and not (self.requests.taken or self.streams.taken):
                self._empty.set()

    async def reserve(self, expected_size: int | None) -> Ticket:
        """Wait for room to read a body of that size, or of a size that nobody stated."""
        if expected_size is not None:
            self.check_size(expected_size)
            return await self.budget.reserve(expected_size)
        return await self._guess(min(self._max_message_bytes, self.budget.limit // 4), self._unstated_calls)

    async def reserve_next_frame(self, last_size: int, last_seconds: float) -> Ticket:
        """A stream's frames are mostly alike, in their size and in how long they take to come."""
        if last_seconds > _SLOW_FRAME_SECONDS:
            last_size = max(last_size - self._slow_frame_allowance, 0)
        if last_size <= self._small_frame_bytes:
            return await self.budget.reserve(last_size)
        return await self._guess(last_size, self._next_frames)

    async def _guess(self, size: int, guesses: Budget) -> Ticket:
        guess = await guesses.reserve(size)
        try:
            ticket = await self.budget.reserve(size)
        except asyncio.CancelledError:
            guess.release()
            raise
        ticket.guess = guess
        return ticket
