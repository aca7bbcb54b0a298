"""The count of calls, and the memory for their bodies.

Calls past their count are refused. Bodies past the byte budget wait their turn, which holds the sender
back through flow control. They get an eighth of --max-in-flight-bytes, since one took up to eight times
its size as gRPC copied it and the heap fragmented. Workers divide that equally.

gRPC tells neither a body's size nor whether it is on its way. Room for a body of a stated size is
reserved in that budget. Room for one that is only expected comes from elsewhere, so that it keeps no real
one waiting.
"""

import asyncio
from typing import Any
from weakref import WeakSet

from boxsieve_server.admission.budget import Budget, Ticket
from boxsieve_server.config.settings import Settings
from boxsieve_server.counters import SharedCounters
from boxsieve_server.errors import NotServing, OverLimit, TooLarge

# Room kept for a body that has not come by then is given to others, so that idle calls starve nobody.
RESERVATION_SECONDS = 2.0


class CallCount:
    """How many calls of one kind are in this process, and in the whole server."""

    def __init__(self, counts: memoryview, worker_index: int, limit: int, kind: str, flag: str) -> None:
        self._counts, self._worker_index, self._limit = counts, worker_index, limit
        self._emptied: asyncio.Event | None = None
        self._full = f"the server has its limit of {limit} {kind} ({flag}); retry later, or add a replica"

    @property
    def taken(self) -> int:
        return self._counts[self._worker_index]

    def __enter__(self) -> None:
        self._counts[self._worker_index] += 1  # First, so that two workers cannot both take the last.
        if sum(self._counts) > self._limit:
            self.__exit__()
            raise OverLimit(self._full)

    def __exit__(self, *_: object) -> None:
        self._counts[self._worker_index] -= 1
        if self._emptied and not self.taken:
            self._emptied.set()

    async def wait_until_empty(self) -> None:
        self._emptied = asyncio.Event()
        if self.taken:
            await self._emptied.wait()


class Admission:
    """Closed until `open`, and again after `close`.

    Attributes:
        budget: For the bodies that are here, or whose size was stated.
        drained: Set at shutdown, once admitted work is answered.
    """

    def __init__(self, settings: Settings, counters: SharedCounters | None = None) -> None:
        counters = counters or SharedCounters()
        self.budget = Budget(limit := settings.max_in_flight_bytes // 8 // settings.workers)
        self._long_bodies = Budget(limit // 2)
        self._unstated_bodies, self._large_frames = Budget(limit // 2), Budget(limit // 2)
        self._stream_allowance = settings.max_in_flight_bytes // 2 // settings.max_streams
        self.requests = CallCount(
            counters.requests, counters.worker_index, settings.max_requests, "requests", "--max-requests"
        )
        self.streams = CallCount(
            counters.streams, counters.worker_index, settings.max_streams, "open streams", "--max-streams"
        )
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.drained = asyncio.Event()
        self._max_message_bytes = int(settings.max_message_bytes)
        self._opened = False
        self._replying: WeakSet[Any] = WeakSet()

    def held_bytes(self) -> int:
        budgets = self.budget, self._long_bodies, self._unstated_bodies, self._large_frames
        return sum(budget.held for budget in budgets)

    def open(self) -> None:
        self._opened = True

    async def close(self) -> None:
        """Refuse new calls, and wait until those inside have left and their replies have been sent.

        gRPC's shutdown then pings each client behind its last reply, and closes the socket on the echo.
        Closed any sooner, the socket would be reset with that reply's tail still in it.
        """
        self.closed.set_result(None)
        await self.requests.wait_until_empty()
        await self.streams.wait_until_empty()
        if tasks := list(self._replying):
            await asyncio.wait(tasks)

    def note_reply(self) -> None:
        """The running task will go on to send a reply, though its call is no longer counted."""
        self._replying.add(asyncio.current_task())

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

    def admitted(self, count: CallCount) -> CallCount:
        """For a `with` block, which is the call's stay."""
        self.check_open()
        return count

    async def reserve(self, stated_size: int | None) -> Ticket:
        """Wait for room to read a unary call's body."""
        if stated_size is None:
            return await self._expect(
                min(self._max_message_bytes, self.budget.limit // 4), self._unstated_bodies
            )
        self.check_size(stated_size)
        return await self.budget.reserve(stated_size)

    async def reserve_frame(self, expected_size: int) -> Ticket:
        """Every stream has an allowance of its own, and shares only the room for what exceeds it."""
        if expected_size <= self._stream_allowance:
            return await self.budget.reserve(0)
        return await self._expect(expected_size - self._stream_allowance, self._large_frames)

    def count_as_long(self, ticket: Ticket) -> None:
        """Count its body apart, so that nobody waits minutes for that room."""
        if self._long_bodies.fits(ticket.size):
            ticket.move(self._long_bodies, ticket.size)

    async def _expect(self, size: int, room: Budget) -> Ticket:
        ticket = await room.reserve(size)
        try:
            await self.budget.reserve(0)  # Its turn among the others, once the budget is not overdrawn.
        except asyncio.CancelledError:
            ticket.release()
            raise
        return ticket
