"""The account of the memory that a process holds for its calls.

A small share is counted once it is in use, and never waits for a large one. A large share whose size is
known beforehand is reserved, and waits until it fits.
"""

import asyncio

_SMALL_BYTES = range(2**20, 10 * 2**20)  # Under the default limit, a frame of any common detector is small.
_UNNOTICED_BYTES = 256 * 2**20  # What a flood may bring before it is refused.


class Budget:
    """Attributes:
    held: The sum of all shares.
    small: The size of the largest small share.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.small = min(max(limit // 32, _SMALL_BYTES.start), _SMALL_BYTES.stop)
        self.held = self._held_by_large = 0
        self._oversize: Share | None = None
        self._waiting: dict[Share, tuple[int, asyncio.Future[None]]] = {}

    def resize(self, share: "Share", size: int) -> None:
        """Record what a request really holds."""
        before, share.size = share.size, size
        self.held += size - before
        if before > self.small:
            self._held_by_large -= before
        if size > self.small:
            self._held_by_large += size
        elif share.is_reserved:
            share.is_reserved = False
            if share is self._oversize:
                self._oversize = None
        if size < before and self._waiting:
            self._wake()

    async def reserve(self, share: "Share", size: int) -> None:
        """Wait for room. A caller that is cancelled must still release its share."""
        if not self._grant(share, size):
            self._waiting[share] = size, (granted := asyncio.get_running_loop().create_future())
            try:
                await granted
            finally:
                del self._waiting[share]

    def has_no_room_for(self, share: "Share") -> bool:
        """Whether a share that is in use without a reservation must go.

        Unless it is the only one, a large one must leave room in the worker's whole memory for gRPC's two
        copies of it, for the gaps that those leave in the heap, and for bodies that are not yet counted.
        """
        if share.size <= self.small:
            return not self._has_room_for_small()
        is_alone = share.size == self._held_by_large
        is_tight = self.held + 4 * share.size > max(self.limit, 2 * self.limit - _UNNOTICED_BYTES)
        return is_tight and not (share.is_reserved or is_alone)

    def _has_room_for_small(self) -> bool:
        return self.held < self.limit or self.held - self._held_by_large < self.limit // 4

    def _grant(self, share: "Share", size: int) -> bool:
        """Reservations get half of the limit, and each has to leave as much of that free as it takes.

        So none waits for those that are much larger. One at a time may be oversize, so none waits forever.
        """
        if size <= self.small:
            return self._has_room_for_small()
        oversize = self._oversize if self._oversize is not share else None
        others = self.held - share.size - (oversize.size if oversize else 0)
        if others + 2 * size > self.limit // 2:
            if oversize:
                return False
            self._oversize = share
        share.is_reserved = True
        self.resize(share, max(size, share.size))
        return True

    def _wake(self) -> None:
        for share, (size, granted) in self._waiting.items():
            if not granted.done() and self._grant(share, size):
                granted.set_result(None)


class Share:
    """What one request holds: its body, then also its result, and at last only its reply."""

    __slots__ = ("is_reserved", "size")

    def __init__(self) -> None:
        self.size, self.is_reserved = 0, False
