"""The queue of admitted jobs, and the worker threads that empty it.

A free worker takes whatever is already waiting, up to a budget, so batches form under load and no
request waits for company. Admission bounds the queue. On the CPU, a slight job that finds the queue
empty runs at once on the event loop, since the trip to a thread and back would cost several times as much.
"""

import asyncio
import os
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from boxsieve.backends import Backend
from boxsieve.limits import result_limit
from boxsieve_server.errors import Expired
from boxsieve_server.jobs import Job, PostprocessJob, Timing, run_jobs

# Each thread has its own CUDA stream, so one's copies overlap the other's kernels.
_WORKERS_PER_GPU = 2
# At least two, so that one long request does not block the rest.
_CPU_WORKERS = range(2, 9)
_MAX_BATCH_JOBS = 32
_GPU_BATCH_BYTES = 64 * 2**20
# The CPU has no launch to share. Joining only saves waking a thread, which matters for small frames alone.
_CPU_BATCH_BYTES = 512 * 2**10


@dataclass(slots=True, eq=False)
class _Entry:
    job: Job
    answer: asyncio.Future[bytes]
    submitted: float
    deadline: float


def _worker_count(backend: Backend) -> int:
    if backend.name != "cpu":
        return _WORKERS_PER_GPU
    return min(max(os.cpu_count() or 1, _CPU_WORKERS[0]), _CPU_WORKERS[-1])


class Batcher:
    """`submit` and `withdraw` are for the event loop that made it."""

    def __init__(self, backends: Sequence[Backend], max_result_bytes: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._max_result_bytes = max_result_bytes
        self._waiting: dict[asyncio.Future[bytes], _Entry] = {}
        self._changed = threading.Condition(threading.Lock())
        self._stopped = False
        self._cpu = next((backend for backend in backends if backend.name == "cpu"), None)
        for backend in backends:
            for _ in range(_worker_count(backend)):
                threading.Thread(target=self._work, args=[backend], name=backend.name, daemon=True).start()

    def submit(self, job: Job, seconds_left: float | None) -> asyncio.Future[bytes]:
        """The job's serialized reply, to come. A caller that stops waiting must `withdraw` it."""
        answer: asyncio.Future[bytes] = self._loop.create_future()
        now = time.perf_counter()
        entry = _Entry(job, answer, now, float("inf") if seconds_left is None else now + seconds_left)
        if self._cpu and not self._waiting and job.is_slight():
            with result_limit(self._max_result_bytes):
                _deliver(_run_batch([entry], self._cpu))
            return answer
        with self._changed:
            self._waiting[answer] = entry
            if job.device is None:
                self._changed.notify()
            else:
                self._changed.notify_all()
        return answer

    def withdraw(self, answer: asyncio.Future[bytes]) -> None:
        """Drop a job that has not started, and ignore the outcome of one that has."""
        if answer in self._waiting:
            with self._changed:
                self._waiting.pop(answer, None)
        if not answer.cancel() and not answer.cancelled():
            answer.exception()  # Otherwise asyncio logs a failure that nobody asked for.

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _work(self, backend: Backend) -> None:
        with result_limit(self._max_result_bytes):
            while self._serve_next(backend):
                pass

    def _serve_next(self, backend: Backend) -> bool:
        with self._changed:
            while not self._stopped and not (batch := self._take(backend.name)):
                self._changed.wait()
            if self._stopped:
                return False
        outcomes = _run_batch(batch, backend)
        with self._changed:
            if not self._stopped:
                self._loop.call_soon_threadsafe(_deliver, outcomes)
        return True

    def _take(self, device: str) -> list[_Entry]:
        """The oldest job that this device can run, and those after it that can share its launch."""
        batch: list[_Entry] = []
        room = _CPU_BATCH_BYTES if device == "cpu" else _GPU_BATCH_BYTES
        for entry in self._waiting.values():
            job = entry.job
            if job.device not in (None, device):
                continue
            joins = isinstance(job, PostprocessJob)
            room -= job.nbytes
            if batch and (room < 0 or not joins):
                break
            batch.append(entry)
            if not joins or len(batch) == _MAX_BATCH_JOBS:
                break
        for entry in batch:
            del self._waiting[entry.answer]
        return batch


_Outcomes = list[tuple[asyncio.Future[bytes], bytes | Exception]]


def _run_batch(batch: list[_Entry], backend: Backend) -> _Outcomes:
    started = time.perf_counter()
    outcomes: _Outcomes = [
        (entry.answer, Expired("the deadline passed while the request was queued"))
        for entry in batch
        if entry.deadline <= started
    ]
    live = [entry for entry in batch if entry.deadline > started]
    try:
        results = run_jobs([entry.job for entry in live], backend)
    except Exception as error:  # Whatever happens, the worker lives and every job is answered.
        results = [error] * len(live)
    compute_seconds = time.perf_counter() - started
    for entry, result in zip(live, results, strict=True):
        timing = Timing(started - entry.submitted, compute_seconds)
        outcomes.append((entry.answer, _reply(entry.job, result, timing)))
    return outcomes


def _reply(job: Job, result: Any, timing: Timing) -> bytes | Exception:
    try:
        return result if isinstance(result, Exception) else job.reply(result, timing)
    except Exception as error:
        return error


def _deliver(outcomes: _Outcomes) -> None:
    for answer, outcome in outcomes:
        if answer.cancelled():
            continue
        if isinstance(outcome, Exception):
            answer.set_exception(outcome)
        else:
            answer.set_result(outcome)
