"""The account of the memory that a process holds for its calls.

A small share is counted once it is in use, and never waits for a large one. A large share whose size is
known beforehand is reserved, and waits until it fits.
"""

import asyncio

from boxsieve_server.errors import OverLimit, TooLarge

_SMALL_BYTES = range(2**20, 10 * 2**20)  # Under the default limit, a frame of any common detector is small.
_UNNOTICED_BYTES = 256 * 2**20  # What a flood may bring before it is refused.

NO_MEMORY = (
    "the server has no memory free for this call (--max-in-flight-bytes); retry later, or send less at a time"
)


class Budget:
    """Attributes:
    limit: Half of the worker's memory. The rest is for brief copies, and for gaps in the heap.
    held: The sum of all shares.
    most: The size of the largest share, which leaves a quarter of the worker's memory to the others.
    small: The size of the largest small share.
    """

    def __init__(self, limit: int) -> None:
        self.limit, self.most = limit, limit * 3 // 2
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
        if size > self.most:
            raise TooLarge(
                f"the request needs {size:,} bytes of memory, and may have at most {self.most:,}; "
                "send or ask for less at a time, or raise --max-in-flight-bytes"
            )
        if size > self.small and share.size and self._held_beside(share) + size > 2 * self.limit:
            raise OverLimit(NO_MEMORY)  # Bodies that came unreserved would only wait for each other.
        if not self._grant(share, size):
            self._waiting[share] = size, (granted := asyncio.get_running_loop().create_future())
            try:
                await granted
            finally:
                del self._waiting[share]

    def has_no_room_for(self, share: "Share") -> bool:
        """Whether a share that is in use without a reservation must go.

        Unless it is the only one, a large one must fit in the limit. The worker must also have room for
        gRPC's two copies of it, for the gaps that those leave in the heap, and for bodies not yet counted.
        """
        if share.size <= self.small:
            return not self._has_room_for_small()
        is_alone = share.size == self._held_by_large
        spare = max(self.limit - _UNNOTICED_BYTES, 0)
        is_tight = self.held + max(4 * share.size - spare, 0) > self.limit
        return is_tight and not (share.is_reserved or is_alone)

    def _has_room_for_small(self) -> bool:
        return self.held < self.limit or self.held - self._held_by_large < self.limit // 4

    def _grant(self, share: "Share", size: int) -> bool:
        """Reservations get half of the limit, and each has to leave as much of that free as it takes.

        So none waits for those that are much larger. One at a time may be oversize, so none waits forever.
        """
        if size <= self.small:
            return self._has_room_for_small()
        if self._held_beside(share) + 2 * size > self.limit // 2:
            if self._oversize not in (None, share):
                return False
            self._oversize = share
        share.is_reserved = True
        self.resize(share, max(size, share.size))
        return True

    def _held_beside(self, share: "Share") -> int:
        return self.held - sum(each.size for each in {share, self._oversize} if each)

    def _wake(self) -> None:
        for share, (size, granted) in self._waiting.items():
            if not granted.done() and self._grant(share, size):
                granted.set_result(None)


class Share:
    """What one request holds: its body, then also its result, and at last only its reply."""

    __slots__ = ("is_reserved", "size")

    def __init__(self) -> None:
        self.size, self.is_reserved = 0, False
