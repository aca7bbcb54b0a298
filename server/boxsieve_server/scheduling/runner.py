"""How one thread runs a batch: under the server's limits, and so that one job never fails another."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from boxsieve import engine
from boxsieve.engine import Backend, Call, Cancellation, Cost
from boxsieve_server import allocator
from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import Dropped, Expired, NeedsMemory, NotServing, ReplyTooLarge
from boxsieve_server.observability.metrics import Metrics
from boxsieve_server.scheduling.computations import IMAGE_WORK, INLINE_RESULT_BYTES, Computation, Timing
from boxsieve_server.scheduling.lanes import Entry
from boxsieve_server.scheduling.limits import ResultLimit, check_shape, check_work

Outcomes = dict[Entry, bytes | Exception | None]
"""None for a job that is too much work for this thread's lane."""

_RESULT_COPIES = 4  # While it becomes a reply.


class _Control(ResultLimit):
    """Also stops a job whose result is allowed, but needs more memory than the job has."""

    job: Computation

    def check_result_size(self, needed: int, input_bytes: int = 0) -> None:
        super().check_result_size(needed, input_bytes)
        _check_memory(self.job, needed)


class Runner:
    """For one thread.

    Attributes:
        fault: The error that left the GPU unusable, if there was one.
    """

    def __init__(
        self, backend: Backend, settings: Settings, metrics: Metrics | None, most_work: float = math.inf
    ) -> None:
        self.backend, self._settings, self._metrics, self._most_work = backend, settings, metrics, most_work
        self.fault: Exception | None = None
        self._bulky_bytes = settings.worker_bytes // 4
        self._inline_control = ResultLimit(min(settings.max_result_bytes, INLINE_RESULT_BYTES))

    def run_inline(self, job: Computation, call: Call) -> bytes | None:
        """None if its masks or names turn out too large for that."""
        submitted, control = time.perf_counter(), self._inline_control
        self._checked_cost(job, call, control)
        started = time.perf_counter()
        try:
            [result] = engine.run([call], self.backend, control)
            seconds = time.perf_counter() - started
            timing = Timing(started - submitted, seconds)
            reply = job.reply(result, timing, control.check_result_size)
            control.check_result_size(len(reply))
        except ReplyTooLarge:
            return None
        if self._metrics:
            self._metrics.record_batch(self.backend.name, [started - submitted], seconds)
            self._metrics.record_result(job.model, result)
        return reply

    def run(self, batch: Sequence[Entry]) -> Outcomes:
        """Whatever happens, every entry has an outcome."""
        started = time.perf_counter()
        outcomes: Outcomes = dict.fromkeys(batch)
        try:
            with ExitStack() as borrowed:
                calls = {}
                for entry in batch:
                    try:
                        _check_wanted(entry, started)
                        _check_memory(entry.job, 0)
                        allocator.mapped(entry.job.message_bytes)
                        call = entry.job.prepare(borrowed)
                        if not entry.is_measured:
                            self._measure(entry, call)
                        if entry.work <= self._most_work:
                            _check_memory(entry.job, 0)
                            calls[entry] = call
                    except Exception as error:
                        outcomes[entry] = self._explained(error)
                results = self._run_together(calls)
        except Exception as error:
            results = dict.fromkeys(batch, error)
        seconds = time.perf_counter() - started
        for entry, result in results.items():
            outcomes[entry] = self._reply(entry.job, result, Timing(started - entry.submitted, seconds))
        results = {entry: results[entry] for entry in results if not isinstance(outcomes[entry], NeedsMemory)}
        if self._metrics and results:
            self._record(self._metrics, results, started, seconds)
        return outcomes

    def _control(self, job: Computation, cancellation: Cancellation | None = None) -> _Control:
        control = _Control(int(self._settings.max_result_bytes), cancellation)
        control.job = job
        return control

    def _measure(self, entry: Entry, call: Call) -> None:
        job = entry.job
        is_bulky = call.cost.workspace_bytes(self.backend.thread_limit) > self._bulky_bytes
        cost = self._checked_cost(job, call, self._control(job, entry.cancellation), is_bulky)
        entry.work, entry.is_measured = _whole_work(job, cost), True
        if self.backend.name == "cpu":
            job.workspace_bytes = cost.workspace_bytes(self.backend.thread_limit)

    def _checked_cost(
        self, job: Computation, call: Call, control: ResultLimit, is_bulky: bool = False
    ) -> Cost:
        """Its candidates are counted only if the worst that its shape allows matters."""
        cost, settings = call.cost, self._settings
        check_shape(cost, settings)
        if is_bulky or cost.work > settings.max_work or _whole_work(job, cost) > self._most_work:
            # Counting on a GPU would upload host input a second time.
            with engine.backend_for(job.device or "cpu").stages(control) as stages:
                cost = call.measure_cost(stages)
            check_work(cost, settings)
        return cost

    def _run_together(self, calls: Mapping[Entry, Call]) -> dict[Entry, Any]:
        if not calls:
            return {}
        # Only quick jobs are joined, and those are over before stopping them would matter.
        tightest = min(calls, key=lambda entry: entry.job.spare_bytes)
        control = self._control(tightest.job, tightest.cancellation if len(calls) == 1 else None)
        try:
            results = engine.run([*calls.values()], self.backend, control)
            return dict(zip(calls, results, strict=True))
        except Exception as error:
            if len(calls) == 1:
                return dict.fromkeys(calls, error)
        return {entry: self._run_together({entry: call})[entry] for entry, call in calls.items()}

    def _reply(self, job: Computation, result: Any, timing: Timing) -> bytes | Exception:
        if isinstance(result, Exception):
            return self._explained(result)
        control = self._control(job)
        try:
            allocator.mapped(2 * job.result_bytes)
            reply = job.reply(result, timing, control.check_result_size)
            ResultLimit.check_result_size(control, len(reply))  # It is too late to reserve memory for it.
            return reply
        except Exception as error:
            return self._explained(error)

    def _explained(self, error: Exception) -> Exception:
        if isinstance(error, NeedsMemory):
            return error.with_traceback(None)  # It would hold the tensors in a cycle.
        if self.backend.is_out_of_memory(error):
            return MemoryError(str(error))
        if self.backend.is_fatal(error):
            self.fault = error
            return NotServing("the server's GPU has failed, and the server is shutting down")
        return error

    def _record(self, metrics: Metrics, results: dict[Entry, Any], started: float, seconds: float) -> None:
        metrics.record_copy("device", self.backend.take_upload_seconds())
        metrics.record_copy("region", sum(entry.job.region_seconds for entry in results))
        waits = [started - entry.submitted for entry in results]
        metrics.record_batch(self.backend.name, waits, seconds)
        for entry, result in results.items():
            metrics.record_result(entry.job.model, result)


def _whole_work(job: Computation, cost: Cost) -> int:
    """With the server's own: decoding the request, and writing each image and byte of the reply."""
    return job.decoding_work + cost.work + IMAGE_WORK * cost.image_count + cost.result_bytes


def _check_memory(job: Computation, result_bytes: int) -> None:
    if (size := job.copied_bytes + job.workspace_bytes + _RESULT_COPIES * result_bytes) > job.spare_bytes:
        job.result_bytes = result_bytes
        raise NeedsMemory(size)


def _check_wanted(entry: Entry, now: float) -> None:
    waited = now - entry.submitted
    if waited >= entry.seconds_left:
        raise Expired("the deadline passed while the request was queued")
    if waited >= entry.job.max_queue_seconds:
        raise Dropped
