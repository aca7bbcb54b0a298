"""The queues of admitted jobs. There is one for each power of ten of work, so like waits only for like."""

import asyncio
import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from boxsieve.engine import Backend, Cancellation
from boxsieve_server.scheduling.computations import Computation, Postprocessing

_LEAST_THREADS, _MOST_THREADS = 2, 8
_GPU_BATCH_BYTES = 64 * 2**20
# The CPU has no launch to share. Joining only saves waking a thread, which matters for small frames alone.
_CPU_BATCH_BYTES = 512 * 2**10


class LaneKind(NamedTuple):
    most_work: float
    most_joined: int = 1
    is_long: bool = False

    def thread_count(self, backend: Backend) -> int:
        return 1 if self.is_long else min(max(backend.thread_limit, _LEAST_THREADS), _MOST_THREADS)


LANES = (
    LaneKind(10**7, most_joined=32),  # Any YOLOv8 frame, whatever it holds.
    LaneKind(10**8),
    LaneKind(10**9, is_long=True),
    LaneKind(math.inf, is_long=True),
)


@dataclass(slots=True, eq=False)
class Entry:
    """`work` is a lower bound until a thread has measured it. Without `devices`, any may run it."""

    job: Computation
    answer: asyncio.Future[bytes]
    seconds_left: float
    work: int = 0
    is_measured: bool = False
    devices: Sequence[str] | None = None
    submitted: float = field(default_factory=time.perf_counter)
    cancellation: Cancellation = field(default_factory=Cancellation)


class Lane:
    """`waiting` may be read without the lock on the event loop."""

    def __init__(self, kind: LaneKind) -> None:
        self.kind = kind
        self.waiting: dict[Entry, None] = {}
        self._changed = threading.Condition(threading.Lock())
        self._closed = False

    def add(self, entry: Entry) -> None:
        with self._changed:
            self.waiting[entry] = None
            if entry.devices is None:
                self._changed.notify()
            else:
                self._changed.notify_all()

    def remove(self, entry: Entry) -> None:
        with self._changed:
            self.waiting.pop(entry, None)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def wait_for_batch(self, device: str) -> list[Entry]:
        """It is empty once the lane is closed."""
        with self._changed:
            while not self._closed:
                if batch := self._next_batch(device):
                    for entry in batch:
                        del self.waiting[entry]
                    return batch
                self._changed.wait()
        return []

    def _next_batch(self, device: str) -> list[Entry]:
        """The oldest job that this device can run, and those after it that can share its launch."""
        batch: list[Entry] = []
        room = _CPU_BATCH_BYTES if device == "cpu" else _GPU_BATCH_BYTES
        for entry in self.waiting:
            job = entry.job
            if entry.devices and device not in entry.devices:
                continue
            joins = isinstance(job, Postprocessing)
            room -= job.nbytes
            if batch and (room < 0 or not joins):
                break
            batch.append(entry)
            if not joins or len(batch) == self.kind.most_joined:
                break
        return batch
