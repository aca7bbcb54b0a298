"""How one worker runs a batch: under the server's limits, and so that one job never fails another."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Self

from boxsieve import engine
from boxsieve.engine import Backend, Call, Control
from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import Expired, NotServing
from boxsieve_server.observability.metrics import Metrics
from boxsieve_server.scheduling.computations import Computation, Timing
from boxsieve_server.scheduling.limits import IsLong, WorkLimits


@dataclass(slots=True, eq=False)
class Entry:
    job: Computation
    answer: asyncio.Future[bytes]
    submitted: float
    deadline: float

    @classmethod
    def of(cls, job: Computation, answer: asyncio.Future[bytes], seconds_left: float) -> Self:
        now = time.perf_counter()
        return cls(job, answer, now, now + seconds_left)


Outcomes = list[tuple[Entry, bytes | Exception]]


class Runner:
    """For one thread.

    Attributes:
        fault: The error that left the GPU unusable, if there was one.
    """

    def __init__(
        self, backend: Backend, settings: Settings, metrics: Metrics | None, *, takes_long_jobs: bool
    ) -> None:
        self.backend, self._metrics = backend, metrics
        self.fault: Exception | None = None
        self._limits = WorkLimits(settings, takes_long_jobs)
        self._control = Control(int(settings.max_result_bytes))

    def run(self, batch: Sequence[Entry]) -> Outcomes:
        """Whatever happens, every entry has an outcome."""
        started = time.perf_counter()
        live = [entry for entry in batch if entry.deadline > started]
        outcomes: Outcomes = [
            (entry, Expired("the deadline passed while the request was queued"))
            for entry in batch
            if entry.deadline <= started
        ]
        try:
            results = self.results_of([entry.job for entry in live])
        except Exception as error:
            results = [error] * len(live)
        seconds = time.perf_counter() - started
        for entry, result in zip(live, results, strict=True):
            outcomes.append(
                (entry, self._reply(entry.job, result, Timing(started - entry.submitted, seconds)))
            )
        if self._metrics:
            self._record(self._metrics, live, results, started, seconds)
        return outcomes

    def results_of(self, jobs: Sequence[Computation]) -> list[Any]:
        """Each job's result, or the exception that failed it."""
        results: list[Any] = [None] * len(jobs)
        requests: dict[int, Call] = {}
        with ExitStack() as borrowed:
            for position, job in enumerate(jobs):
                try:
                    call = job.prepare(borrowed)
                    self._limits.check(call.cost)
                    requests[position] = call
                except Exception as error:
                    results[position] = error
            for position, result in zip(requests, self._run_together([*requests.values()]), strict=True):
                results[position] = result
        return results

    def _run_together(self, requests: list[Call]) -> Sequence[Any]:
        try:
            return engine.run(requests, self.backend, self._control)
        except Exception as error:
            if len(requests) == 1:
                return [error]
        return [self._run_together([request])[0] for request in requests]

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

    def _record(
        self, metrics: Metrics, batch: list[Entry], results: list[Any], started: float, seconds: float
    ) -> None:
        ran = [entry for entry, result in zip(batch, results, strict=True) if not isinstance(result, IsLong)]
        metrics.record_copy("device", self.backend.take_upload_seconds())
        if ran:
            metrics.record_copy("region", sum(entry.job.region_seconds for entry in ran))
            waits = [started - entry.submitted for entry in ran]
            metrics.record_batch(self.backend.name, waits, seconds, results)
