"""A number of bytes, shared out first come first served."""

import asyncio


class Ticket:
    """One request's share of a budget.

    Attributes:
        guess: Its share of a second budget, for as long as its size is only a guess.
    """

    __slots__ = ("_budget", "guess", "size")

    def __init__(self, budget: "Budget", size: int) -> None:
        self._budget, self.size = budget, size
        self.guess: Ticket | None = None

    def resize(self, size: int) -> None:
        """Record what the request really holds. It cannot be refused: the memory is already in use."""
        change, self.size = size - self.size, size
        self._budget.charge(change)
        if self.guess:
            self.guess.release()
            self.guess = None

    def release(self) -> None:
        self.resize(0)

    def move_if_room(self, budget: "Budget") -> None:
        if budget.fits(size := self.size):
            self.release()
            self._budget = budget
            self.resize(size)


class Budget:
    """A request larger than the whole budget is served alone."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.held = 0
        self._waiting: dict[asyncio.Future[Ticket], int] = {}

    async def reserve(self, size: int) -> Ticket:
        if not self._waiting and self.fits(size):
            return self._grant(size)
        turn: asyncio.Future[Ticket] = asyncio.get_running_loop().create_future()
        self._waiting[turn] = size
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

    def fits(self, size: int) -> bool:
        return self.held + size <= self.limit or self.held == 0

    def _grant(self, size: int) -> Ticket:
        self.held += size
        return Ticket(self, size)

    def _wake(self) -> None:
        for turn, size in list(self._waiting.items()):
            if turn.cancelled():
                continue
            if not self.fits(size):
                return
            del self._waiting[turn]
            turn.set_result(self._grant(size))
