"""The few numbers that a server's processes read from each other at once, in memory that they share."""

import mmap
import time
from pathlib import Path
from typing import Any, Self

_COLUMN_COUNT = 4
_BYTES_PER_PROCESS = 8 * (_COLUMN_COUNT + 1)
_STALLED_SECONDS = 30


class SharedCounters:
    """A column has a cell for each serving process, which only that process writes while it lives.

    Attributes:
        worker_index: This process's cell.
        requests, streams: The calls that each has admitted.
        ready: 1 while it takes calls.
        heartbeats: The last second in which its event loop was seen to turn, or 0 until it is ready.
        releases: One cell, which counts the regions that have been released.
    """

    def __init__(self, memory: Any = None, worker_index: int = 0) -> None:
        cells = memoryview(bytearray(_BYTES_PER_PROCESS) if memory is None else memory).cast("q")
        count = len(cells) // (_COLUMN_COUNT + 1)
        self.worker_index = worker_index
        self.requests, self.streams, self.ready, self.heartbeats, self.releases = (
            cells[column * count : (column + 1) * count] for column in range(_COLUMN_COUNT + 1)
        )

    @classmethod
    def in_folder(cls, folder: str, process_count: int, worker_index: int = 0) -> Self:
        with Path(folder, "counters").open("a+b") as file:
            file.truncate(_BYTES_PER_PROCESS * process_count)
            return cls(mmap.mmap(file.fileno(), 0), worker_index)

    def beat(self) -> None:
        self.heartbeats[self.worker_index] = int(time.monotonic())

    def clear(self, worker_index: int) -> None:
        for column in (self.requests, self.streams, self.ready, self.heartbeats):
            column[worker_index] = 0

    def is_live(self) -> bool:
        return all(time.monotonic() - second < _STALLED_SECONDS for second in self.heartbeats if second)

    def is_ready(self) -> bool:
        return any(self.ready)
