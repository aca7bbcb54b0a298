"""The metrics of all the workers, from the files that prometheus_client has each of them write."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.multiprocess import MultiProcessCollector

from boxsieve_server.observability import statistics
from boxsieve_server.workers.link import BROKEN, Remote

# The others are summed. Descriptors are limited for each process, so the fullest is the one to watch.
_COMBINED_BY: dict[str, Any] = {
    "process_start_time_seconds": min,
    "process_max_fds": min,
    "process_open_fds": max,
}


class WorkerMetrics:
    """`workers` gives those that are serving, by process id."""

    def __init__(self, folder: str, workers: Callable[[], dict[int, Remote]]) -> None:
        self._files: Any = MultiProcessCollector(None, folder)  # type: ignore[no-untyped-call]
        self._workers = workers
        self.registry = CollectorRegistry()
        self.registry.register(self)

    def update_gauges(self) -> None:
        for worker in self._workers().values():
            with suppress(*BROKEN):
                worker.update_gauges()

    def collect(self) -> Iterator[Metric]:
        yield from (family for family in self._files.collect() if family.name != statistics.FAMILY)
        families = [
            family
            for process_id in (os.getpid(), *self._workers())
            for family in ProcessCollector(pid=partial(int, process_id), registry=None).collect()
        ]
        for name, family in {family.name: family for family in families}.items():
            values = [each.samples[0].value for each in families if each.name == name]
            if name == "process_cpu_seconds":  # With that of workers that have ended, so that it never falls.
                values += os.times()[2:4]
            family.samples = [family.samples[0]._replace(value=_COMBINED_BY.get(name, sum)(values))]
            yield family
