"""The workers' metrics and statistics, added up."""

import copy
import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from prometheus_client import Metric, ProcessCollector
from prometheus_client.registry import Collector

from boxsieve_server.observability.statistics import Totals
from boxsieve_server.workers.link import BROKEN, Remote

_START_TIME = "process_start_time_seconds"


class Report(NamedTuple):
    families: list[Metric]
    statistics: Totals


class WorkerTotals(Collector):
    """A worker that has ended still counts as it last reported, so that no counter falls."""

    def __init__(self) -> None:
        self._latest: dict[Remote, Report] = {}
        self._ended = Report([], Counter())
        self._lock = threading.Lock()
        self._supervisor = ProcessCollector(registry=None)

    def add(self, worker: Remote) -> None:
        with self._lock:
            self._latest[worker] = Report([], Counter())

    def retire(self, worker: Remote) -> None:
        with self._lock:
            if last := self._latest.pop(worker, None):
                counts = [family for family in last.families if family.type != "gauge"]
                self._ended = _added([self._ended, last._replace(families=counts)])

    def collect(self) -> Iterable[Metric]:
        return self._report().families

    def totals(self) -> Totals:
        return self._report().statistics

    def _report(self) -> Report:
        with self._lock:
            for worker in self._latest:
                with suppress(*BROKEN):
                    self._latest[worker] = worker.report()
            own = Report(list(self._supervisor.collect()), Counter())
            return _added([own, self._ended, *self._latest.values()])


def _added(reports: list[Report]) -> Report:
    """The start time is that of the first."""
    families: dict[str, Metric] = {}
    samples: dict[str, dict[Any, Any]] = {}
    for family in (family for report in reports for family in report.families):
        families.setdefault(family.name, copy.copy(family))
        known = samples.setdefault(family.name, {})
        for sample in family.samples:
            key = sample.name, *sample.labels.items()
            if key not in known:
                known[key] = sample
            elif sample.name != _START_TIME:
                known[key] = sample._replace(value=sample.value + known[key].value)
    for name, family in families.items():
        family.samples = list(samples[name].values())
    return Report(list(families.values()), sum((report.statistics for report in reports), Counter()))
