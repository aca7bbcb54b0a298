"""Each named model's totals, as Triton's statistics call gives them."""

import os
from collections import Counter
from functools import cache

import prometheus_client
from prometheus_client.multiprocess import MultiProcessCollector

FAMILY = "statistics"
METRICS_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

Totals = Counter[tuple[str, str]]
"""By a model's name and a quantity."""


class Statistics:
    """Kept in a Prometheus counter, so that workers share them as they do metrics. Any thread may record."""

    def __init__(self) -> None:
        self._family = prometheus_client.Counter(FAMILY, "", ["model", "quantity"], registry=None)
        self._counter = cache(self._family.labels)

    def record(self, model: str, **amounts: int) -> None:
        for quantity, amount in amounts.items():
            self._counter(model, quantity).inc(amount)

    def totals(self) -> Totals:
        """Of the whole server."""
        is_worker = METRICS_FOLDER_VARIABLE in os.environ
        source = MultiProcessCollector(None) if is_worker else self._family  # type: ignore[no-untyped-call]
        return Counter(
            {
                (sample.labels["model"], sample.labels["quantity"]): int(sample.value)
                for family in source.collect()
                for sample in family.samples
                if sample.name == f"{FAMILY}_total"
            }
        )
