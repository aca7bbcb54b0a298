"""Gives admitted jobs to the threads that compute, and their outcomes back to the event loop.

A free thread takes whatever is already waiting, up to a budget, so batches form under load and no request
waits for company. Admission bounds the queues. A job starts in the lane for its size, and moves to a later
one if its candidates make it more work. On the CPU, a tiny job that finds the queue empty runs inline, on
the event loop, since the trip to a thread and back would cost several times as much.
"""

import asyncio
import math
import threading
from collections.abc import Sequence
from contextlib import suppress

from boxsieve.engine import Backend
from boxsieve_server.config.routing import Router
from boxsieve_server.config.settings import Settings
from boxsieve_server.observability.metrics import Metrics
from boxsieve_server.scheduling.computations import Computation
from boxsieve_server.scheduling.lanes import LANES, Entry, Lane
from boxsieve_server.scheduling.runner import Outcomes, Runner


class Batcher:
    """For the event loop that made it.

    Attributes:
        fault: Gets the first error that left a GPU unusable.
        router: Chooses between the CPU and the GPUs, for a server that has both.
    """

    def __init__(self, backends: Sequence[Backend], settings: Settings, metrics: Metrics | None) -> None:
        self._loop = asyncio.get_running_loop()
        self.fault: asyncio.Future[Exception] = self._loop.create_future()
        self.router: Router | None = None
        self._lanes = [Lane(kind) for kind in LANES]
        self._unanswered: dict[asyncio.Future[bytes], Entry] = {}
        self._on_loop: Runner | None = None
        for backend in backends:
            if backend.name == "cpu":
                self._on_loop = Runner(backend, settings, metrics)
            for lane in self._lanes:
                for _ in range(lane.kind.thread_count(backend)):
                    runner = Runner(backend, settings, metrics, lane.kind.most_work)
                    threading.Thread(
                        target=self._work, args=[lane, runner], name=backend.name, daemon=True
                    ).start()

    def queued_count(self) -> int:
        return sum(len(lane.waiting) for lane in self._lanes)

    def answer_inline(self, job: Computation) -> bytes | None:
        """None if the job must be submitted. Raises what failed it."""
        if self.router and "cpu" not in self.router.devices_for(job.least_work(), 0):
            return None
        if self._on_loop and not self._lanes[0].waiting and (call := job.inline_call()):
            return self._on_loop.run_inline(job, call)
        return None

    def submit(self, job: Computation, seconds_left: float | None) -> asyncio.Future[bytes]:
        """The job's serialized reply, to come. A caller that stops waiting must `withdraw` it."""
        answer = self._loop.create_future()
        entry = Entry(job, answer, math.inf if seconds_left is None else seconds_left, job.least_work())
        self._unanswered[answer] = entry
        self._enqueue(entry)
        return answer

    def withdraw(self, answer: asyncio.Future[bytes]) -> None:
        """Drop a job that is waiting, and stop one that is running."""
        if entry := self._unanswered.pop(answer, None):
            entry.cancellation.cancel()
            self._lane_of(entry).remove(entry)
        if not (answer.cancel() or answer.cancelled()):
            answer.exception()  # Otherwise asyncio logs a failure that nobody asked for.

    def stop(self) -> None:
        for answer in list(self._unanswered):
            self.withdraw(answer)
        for lane in self._lanes:
            lane.close()

    def _enqueue(self, entry: Entry) -> None:
        if entry.job.device:
            entry.devices = [entry.job.device]
        elif self.router:
            value_count = entry.job.least_work()
            entry.devices = self.router.devices_for(value_count, entry.work - value_count)
        self._lane_of(entry).add(entry)

    def _lane_of(self, entry: Entry) -> Lane:
        return next(lane for lane in self._lanes if entry.work <= lane.kind.most_work)

    def _work(self, lane: Lane, runner: Runner) -> None:
        while batch := lane.wait_for_batch(runner.backend.name):
            outcomes = runner.run(batch)
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._deliver, outcomes, runner.fault)
            del batch, outcomes  # Or an idle thread would hold their tensors.

    def _deliver(self, outcomes: Outcomes, fault: Exception | None) -> None:
        if fault and not self.fault.done():
            self.fault.set_result(fault)
        for entry, outcome in outcomes.items():
            if entry.answer.cancelled():
                if isinstance(outcome, Exception):
                    outcome.__traceback__ = None  # It would hold the tensors in a cycle.
            elif outcome is None:
                self._enqueue(entry)
            else:
                del self._unanswered[entry.answer]
                if isinstance(outcome, Exception):
                    entry.answer.set_exception(outcome)
                else:
                    entry.answer.set_result(outcome)
