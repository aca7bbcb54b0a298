"""A number of bytes, shared out first come first served."""

import asyncio


class Ticket:
    """One request's share of a budget."""

    __slots__ = ("_budget", "size")

    def __init__(self, budget: "Budget", size: int) -> None:
        self._budget, self.size = budget, size

    def move(self, budget: "Budget", size: int) -> None:
        """Record what the request really holds. It cannot be refused: the memory is already in use."""
        budget.held += size
        self.release()
        self._budget, self.size = budget, size

    def resize(self, size: int) -> None:
        freed, self.size = self.size - size, size
        self._budget.give_back(freed)

    def release(self) -> None:
        self.resize(0)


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

    def give_back(self, size: int) -> None:
        self.held -= size
        if size and self._waiting:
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
