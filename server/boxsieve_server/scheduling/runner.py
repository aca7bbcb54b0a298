"""How one thread runs a batch: under the server's limits, and so that one job never fails another."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from boxsieve import engine
from boxsieve.engine import Backend, Call, Control
from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import Dropped, Expired, NotServing
from boxsieve_server.observability.metrics import Metrics
from boxsieve_server.scheduling.computations import Computation, Timing
from boxsieve_server.scheduling.lanes import Entry
from boxsieve_server.scheduling.limits import check_shape, check_work

Outcomes = dict[Entry, bytes | Exception | None]
"""None for a job that is too much work for this thread's lane."""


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
        self._control = Control(int(settings.max_result_bytes))

    def run_slight(self, job: Computation, call: Call) -> bytes:
        submitted = time.perf_counter()
        self._judge(job, call, self._control)
        started = time.perf_counter()
        results = engine.run([call], self.backend, self._control)
        seconds = time.perf_counter() - started
        if self._metrics:
            self._metrics.record_batch(self.backend.name, [started - submitted], seconds)
            self._metrics.record_result(job.model, results[0])
        return job.reply(results[0], Timing(started - submitted, seconds))

    def run(self, batch: Sequence[Entry]) -> Outcomes:
        """Whatever happens, every entry has an outcome."""
        started = time.perf_counter()
        # Only quick jobs are joined, and those are over before stopping them would matter.
        control = self._control._replace(cancellation=batch[0].cancellation if len(batch) == 1 else None)
        outcomes: Outcomes = dict.fromkeys(batch)
        try:
            with ExitStack() as borrowed:
                calls = {}
                for entry in batch:
                    try:
                        _check_wanted(entry, started)
                        call = entry.job.prepare(borrowed)
                        if not entry.is_judged:
                            entry.work, entry.is_judged = self._judge(entry.job, call, control), True
                        if entry.work <= self._most_work:
                            calls[entry] = call
                    except Exception as error:
                        outcomes[entry] = self._explained(error)
                results = dict(zip(calls, self._run_together([*calls.values()], control), strict=True))
        except Exception as error:
            results = dict.fromkeys(batch, error)
        seconds = time.perf_counter() - started
        for entry, result in results.items():
            outcomes[entry] = self._reply(entry.job, result, Timing(started - entry.submitted, seconds))
        if self._metrics and results:
            self._record(self._metrics, results, started, seconds)
        return outcomes

    def _judge(self, job: Computation, call: Call, control: Control) -> int:
        """The call's work. Its candidates are counted only if the worst that its shape allows matters."""
        cost, settings = call.cost, self._settings
        check_shape(cost, settings)
        if cost.work > settings.max_work or cost.work + cost.result_bytes > self._most_work:
            # Counting on a GPU would upload host input a second time.
            cost = engine.measure_cost(call, engine.backend_for(job.device or "cpu"), control)
            check_work(cost, settings)
        return cost.work + cost.result_bytes  # Sorting and writing a large result is work too.

    def _run_together(self, calls: list[Call], control: Control) -> Sequence[Any]:
        try:
            return engine.run(calls, self.backend, control) if calls else []
        except Exception as error:
            if len(calls) == 1:
                return [error]
        return [self._run_together([call], control)[0] for call in calls]

    def _reply(self, job: Computation, result: Any, timing: Timing) -> bytes | Exception:
        if isinstance(result, Exception):
            return self._explained(result)
        try:
            return job.reply(result, timing)
        except Exception as error:
            return self._explained(error)

    def _explained(self, error: Exception) -> Exception:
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


def _check_wanted(entry: Entry, now: float) -> None:
    waited = now - entry.submitted
    if waited >= entry.seconds_left:
        raise Expired("the deadline passed while the request was queued")
    if waited >= entry.job.max_queue_seconds:
        raise Dropped
