"""The queue of admitted jobs, and the worker threads that empty it.

A free worker takes whatever is already waiting, up to a budget, so batches form under load and no
request waits for company. Admission bounds the queue. A job that could take long goes to a worker kept
for those, so that it holds up no quick one. On the CPU, a slight job that finds the queue empty runs at
once on the event loop, since the trip to a thread and back would cost several times as much.
"""

import asyncio
import math
import os
import threading
from collections.abc import Sequence

from boxsieve.engine import Backend
from boxsieve_server.config.settings import Settings
from boxsieve_server.observability.metrics import Metrics
from boxsieve_server.scheduling.computations import Computation, Postprocessing
from boxsieve_server.scheduling.limits import IsLong
from boxsieve_server.scheduling.runner import Entry, Outcomes, Runner

# Each thread has its own CUDA stream, so one's copies overlap the other's kernels.
_WORKERS_PER_GPU = 2
_CPU_WORKERS = range(2, 9)
_MAX_BATCH_JOBS = 32
_GPU_BATCH_BYTES = 64 * 2**20
# The CPU has no launch to share. Joining only saves waking a thread, which matters for small frames alone.
_CPU_BATCH_BYTES = 512 * 2**10


def _worker_count(backend: Backend) -> int:
    if backend.name != "cpu":
        return _WORKERS_PER_GPU
    return min(max(os.cpu_count() or 1, _CPU_WORKERS[0]), _CPU_WORKERS[-1])


class _Lane:
    """The jobs that wait for one kind of worker. It may be read without its lock on the event loop."""

    def __init__(self, most_joined: int) -> None:
        self.waiting: dict[asyncio.Future[bytes], Entry] = {}
        self.changed = threading.Condition(threading.Lock())
        self._most_joined = most_joined

    def add(self, entry: Entry) -> None:
        with self.changed:
            self.waiting[entry.answer] = entry
            if entry.job.device is None:
                self.changed.notify()
            else:
                self.changed.notify_all()

    def remove(self, answer: asyncio.Future[bytes]) -> None:
        if answer in self.waiting:
            with self.changed:
                self.waiting.pop(answer, None)

    def take(self, device: str) -> list[Entry]:
        """The oldest job that this device can run, and those after it that can share its launch."""
        batch: list[Entry] = []
        room = _CPU_BATCH_BYTES if device == "cpu" else _GPU_BATCH_BYTES
        for entry in self.waiting.values():
            job = entry.job
            if job.device not in (None, device):
                continue
            joins = isinstance(job, Postprocessing)
            room -= job.nbytes
            if batch and (room < 0 or not joins):
                break
            batch.append(entry)
            if not joins or len(batch) == self._most_joined:
                break
        for entry in batch:
            del self.waiting[entry.answer]
        return batch


class Batcher:
    """`submit` and `withdraw` are for the event loop that made it.

    Attributes:
        fault: Gets the first error that left a GPU unusable.
    """

    def __init__(self, backends: Sequence[Backend], settings: Settings, metrics: Metrics | None) -> None:
        self._loop = asyncio.get_running_loop()
        self.fault: asyncio.Future[Exception] = self._loop.create_future()
        self._quick, self._long = _Lane(_MAX_BATCH_JOBS), _Lane(1)
        self._stopped = False
        self._on_loop: Runner | None = None
        for backend in backends:
            if backend.name == "cpu":
                self._on_loop = Runner(backend, settings, metrics, takes_long_jobs=False)
            for lane in [self._long, *[self._quick] * _worker_count(backend)]:
                runner = Runner(backend, settings, metrics, takes_long_jobs=lane is self._long)
                threading.Thread(
                    target=self._work, args=[lane, runner], name=backend.name, daemon=True
                ).start()

    def submit(self, job: Computation, seconds_left: float | None) -> asyncio.Future[bytes]:
        """The job's serialized reply, to come. A caller that stops waiting must `withdraw` it."""
        entry = Entry.of(job, self._loop.create_future(), math.inf if seconds_left is None else seconds_left)
        if self._on_loop and not self._quick.waiting and job.is_slight():
            self._deliver(self._on_loop.run([entry]), None)
        else:
            self._quick.add(entry)
        return entry.answer

    def withdraw(self, answer: asyncio.Future[bytes]) -> None:
        """Drop a job that has not started, and ignore the outcome of one that has."""
        if answer.cancel() or answer.cancelled():
            self._quick.remove(answer)
            self._long.remove(answer)
        else:
            answer.exception()  # Otherwise asyncio logs a failure that nobody asked for.

    def stop(self) -> None:
        for lane in (self._quick, self._long):
            with lane.changed:
                self._stopped = True
                lane.changed.notify_all()

    def _work(self, lane: _Lane, runner: Runner) -> None:
        while self._serve_next(lane, runner):
            pass

    def _serve_next(self, lane: _Lane, runner: Runner) -> bool:
        with lane.changed:
            while not self._stopped and not (batch := lane.take(runner.backend.name)):
                lane.changed.wait()
            if self._stopped:
                return False
        outcomes = runner.run(batch)
        with lane.changed:
            if not self._stopped:
                self._loop.call_soon_threadsafe(self._deliver, outcomes, runner.fault)
        return True

    def _deliver(self, outcomes: Outcomes, fault: Exception | None) -> None:
        if fault and not self.fault.done():
            self.fault.set_result(fault)
        for entry, outcome in outcomes:
            if entry.answer.cancelled():
                continue
            if isinstance(outcome, IsLong):
                outcome.__traceback__ = None  # It would hold the tensors in a cycle.
                entry.job.on_long()
                self._long.add(entry)
            elif isinstance(outcome, Exception):
                entry.answer.set_exception(outcome)
            else:
                entry.answer.set_result(outcome)
