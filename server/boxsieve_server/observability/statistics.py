"""Each named model's totals, as Triton's statistics call gives them."""

import threading
from collections import Counter

Totals = Counter[tuple[str, str]]
"""By a model's name and a quantity. Those of several workers add up."""


class Statistics:
    """Any thread may record."""

    def __init__(self) -> None:
        self._totals: Totals = Counter()
        self._lock = threading.Lock()

    def record(self, model: str, **amounts: int) -> None:
        with self._lock:
            for quantity, amount in amounts.items():
                self._totals[model, quantity] += amount

    def totals(self) -> Totals:
        with self._lock:
            return self._totals.copy()
