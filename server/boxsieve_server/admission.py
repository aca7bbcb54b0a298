"""The door: which calls may enter, and when a request's body may be read. Used on the event loop only.

gRPC cannot tell a body's size before reading it, so room is reserved for what is expected and
corrected once the body is here. Calls past their count are refused; bodies past the byte budget wait
their turn, which holds the sender back through flow control.

Bodies get an eighth of --max-in-flight-bytes, since one took up to eight times its size as gRPC copied it
and the heap fragmented.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from boxsieve_server.errors import NotServing, OverLimit, TooLarge
from boxsieve_server.settings import Settings

# Room kept for a body that has not come by then is given to others, so that idle calls starve nobody.
RESERVATION_SECONDS = 2.0


class Ticket:
    """One request's share of the byte budget."""

    __slots__ = ("_budget", "size")

    def __init__(self, budget: "Budget", size: int) -> None:
        self._budget, self.size = budget, size

    def resize(self, size: int) -> None:
        """Record what the request really holds. It cannot be refused: the memory is already in use."""
        change, self.size = size - self.size, size
        self._budget.charge(change)

    def release(self) -> None:
        self.resize(0)


class Budget:
    """The bytes of bodies in flight. A request larger than the whole budget is served alone."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.held = 0
        self._waiting: dict[asyncio.Future[Ticket], tuple[int, int]] = {}

    async def reserve(self, size: int, spare: int = 0) -> Ticket:
        """Wait, first come first served, until `size` fits and would leave `spare` bytes free.

        A waiter that lacks only its `spare` does not hold up those behind it.
        """
        if not self._waiting and self._fits(size + spare):
            return self._grant(size)
        turn: asyncio.Future[Ticket] = asyncio.get_running_loop().create_future()
        self._waiting[turn] = size, spare
        self._wake()
        try:
            return await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                self._waiting.pop(turn, None)
                self._wake()
            else:
                turn.result().release()
            raise

    def charge(self, change: int) -> None:
        self.held += change
        if change < 0 and self._waiting:
            self._wake()

    def _fits(self, size: int) -> bool:
        return self.held + size <= self.limit or self.held == 0

    def _grant(self, size: int) -> Ticket:
        self.held += size
        return Ticket(self, size)

    def _wake(self) -> None:
        for turn, (size, spare) in list(self._waiting.items()):
            if turn.cancelled():
                continue
            if not self._fits(size):
                return
            if self._fits(size + spare):
                del self._waiting[turn]
                turn.set_result(self._grant(size))


class Seats:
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
    """Closed until `open`, and again after `close`."""

    def __init__(self, settings: Settings) -> None:
        self.budget = Budget(settings.max_in_flight_bytes // 8)
        self.requests = Seats(settings.max_requests, "requests", "--max-requests")
        self.streams = Seats(settings.max_streams, "open streams", "--max-streams")
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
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
    def seated(self, seats: Seats) -> Iterator[None]:
        self.check_open()
        seats.take()
        try:
            yield
        finally:
            seats.taken -= 1
            if self.closed.done() and not (self.requests.taken or self.streams.taken):
                self._empty.set()

    async def reserve(self, expected_size: int | None) -> Ticket:
        """Wait for room to read a body of that size, or of a size that nobody stated."""
        if expected_size is not None:
            self.check_size(expected_size)
            return await self.budget.reserve(expected_size)
        # Guesses leave a share free, so that calls that never send a body cannot block everyone.
        guess = min(self._max_message_bytes, self.budget.limit // 4)
        return await self.budget.reserve(guess, spare=guess)

    async def reserve_next_frame(self, last_size: int) -> Ticket:
        """A stream's frames are mostly alike. But it may have gone idle, so large ones leave half free."""
        return await self.budget.reserve(last_size, spare=min(64 * last_size, self.budget.limit // 2))
