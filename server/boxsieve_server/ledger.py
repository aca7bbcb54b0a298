"""The few numbers that a server's processes read from each other at once, in memory that they share."""

import time
from typing import Any

_COLUMN_COUNT = 4
_STALLED_SECONDS = 30


class Ledger:
    """A column has a cell for each serving process, which only that process writes while it lives.

    Attributes:
        place: This process's cell.
        requests, streams: The calls that each has admitted.
        ready: 1 while it takes calls.
        heartbeats: The last second in which its event loop was seen to turn, or 0 until it is ready.
        releases: One cell, which counts the regions that have been released.
    """

    def __init__(self, memory: Any = None, place: int = 0) -> None:
        cells = memoryview(bytearray(self.size_for(1)) if memory is None else memory).cast("q")
        count = len(cells) // (_COLUMN_COUNT + 1)
        self.place = place
        self.requests, self.streams, self.ready, self.heartbeats, self.releases = (
            cells[column * count : (column + 1) * count] for column in range(_COLUMN_COUNT + 1)
        )

    @staticmethod
    def size_for(process_count: int) -> int:
        return 8 * (_COLUMN_COUNT + 1) * process_count

    def beat(self) -> None:
        self.heartbeats[self.place] = int(time.monotonic())

    def clear(self, place: int) -> None:
        for column in (self.requests, self.streams, self.ready, self.heartbeats):
            column[place] = 0

    def is_live(self) -> bool:
        return all(time.monotonic() - second < _STALLED_SECONDS for second in self.heartbeats if second)

    def is_ready(self) -> bool:
        return any(self.ready)
