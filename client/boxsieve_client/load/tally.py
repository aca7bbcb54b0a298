"""What a stage counts, in memory that does not grow with the number of requests."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from hdrh.histogram import HdrHistogram

OK = "OK"
WRONG_ANSWER = "WRONG_ANSWER"
NOT_SENT = "NOT_SENT"

PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "p99.9": 99.9}
_LONGEST_US = 24 * 3600 * 10**6


class Outcome(NamedTuple):
    """How one request ended. `finished` is on the monotonic clock, read before any verifying."""

    finished: float
    status: str = OK
    message: str = ""
    queue_s: float = 0
    compute_s: float = 0


class Durations:
    """A distribution of times, to three significant digits or a microsecond."""

    def __init__(self) -> None:
        self._histogram = HdrHistogram(1, _LONGEST_US, 3)
        self._total_s = 0.0

    def __len__(self) -> int:
        return int(self._histogram.get_total_count())

    def __getstate__(self) -> tuple[bytes, float]:
        return self._histogram.encode(), self._total_s

    def __setstate__(self, state: tuple[bytes, float]) -> None:
        self._histogram, self._total_s = HdrHistogram.decode(state[0]), state[1]

    @property
    def total_s(self) -> float:
        return self._total_s

    def record(self, seconds: float) -> None:
        self._histogram.record_value(min(max(round(seconds * 1e6), 0), _LONGEST_US))
        self._total_s += seconds

    def add(self, other: "Durations") -> None:
        if other:
            self._histogram.add(other._histogram)
            self._total_s += other._total_s

    def milliseconds(self) -> dict[str, float] | None:
        """The percentiles, the mean and the largest; None when nothing was recorded."""
        if not self:
            return None
        at = self._histogram.get_percentile_to_value_dict([*PERCENTILES.values(), 100])
        mean = round(self._total_s / len(self) * 1e3, 3)
        return {name: at[p] / 1e3 for name, p in PERCENTILES.items()} | {"mean": mean, "max": at[100] / 1e3}


@dataclass
class Tally:
    """The measured part of one stage.

    Attributes:
        latency, queue, compute: Of the good answers: in all, waiting in the server, and computing there.
        send_lag: How late an open loop sent, through no fault of the server.
        errors: The other requests, by status.
        messages: The first message seen with each status.
        throughput: Good answers a second.
        busy_share: The share of a core that the busiest worker used.
        starved_share: The share of the time that the worst-off worker waited for a core.
        held_count: The requests of an open loop that waited because `in_flight` were already out.
    """

    latency: Durations = field(default_factory=Durations)
    queue: Durations = field(default_factory=Durations)
    compute: Durations = field(default_factory=Durations)
    send_lag: Durations = field(default_factory=Durations)
    errors: Counter[str] = field(default_factory=Counter)
    messages: dict[str, str] = field(default_factory=dict)
    throughput: float = 0
    elapsed_s: float = 0
    busy_share: float = 0
    starved_share: float = 0
    held_count: int = 0

    @property
    def request_count(self) -> int:
        return len(self.latency) + self.errors.total()

    def record(self, began: float, outcome: Outcome) -> None:
        if outcome.status != OK:
            self.record_errors(outcome.status, outcome.message)
            return
        self.latency.record(outcome.finished - began)
        self.queue.record(outcome.queue_s)
        self.compute.record(outcome.compute_s)

    def record_errors(self, status: str, message: str, count: int = 1) -> None:
        self.errors[status] += count
        self.messages.setdefault(status, message)

    def add(self, other: "Tally") -> None:
        """Join the tally of another worker in the same stage."""
        for name in ("latency", "queue", "compute", "send_lag"):
            getattr(self, name).add(getattr(other, name))
        self.errors += other.errors
        self.messages = other.messages | self.messages
        answered = self.throughput * self.elapsed_s + other.throughput * other.elapsed_s
        self.elapsed_s = max(self.elapsed_s, other.elapsed_s)
        self.throughput = answered / self.elapsed_s
        self.busy_share = max(self.busy_share, other.busy_share)
        self.starved_share = max(self.starved_share, other.starved_share)
        self.held_count += other.held_count
