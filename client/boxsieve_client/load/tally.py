"""What a stage counts, in memory that does not grow with the number of requests."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

OK = "OK"
WRONG_ANSWER = "WRONG_ANSWER"
NOT_SENT = "NOT_SENT"

PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "p99.9": 99.9}
_DIGITS = 4


class Outcome(NamedTuple):
    """How one request ended. `finished` is on the monotonic clock, read before any verifying."""

    finished: float
    status: str = OK
    message: str = ""
    queue_s: float = 0
    compute_s: float = 0


class Durations:
    """A distribution of times, to four significant digits or a microsecond."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self.total_s = 0.0

    def __len__(self) -> int:
        return self._counts.total()

    def record(self, seconds: float) -> None:
        microseconds = max(round(seconds * 1e6), 0)
        self._counts[round(microseconds, _DIGITS - len(str(microseconds)))] += 1
        self.total_s += seconds

    def add(self, other: "Durations") -> None:
        self._counts += other._counts
        self.total_s += other.total_s

    def milliseconds(self) -> dict[str, float] | None:
        """The percentiles, the mean and the largest; None when nothing was recorded."""
        if not (count := len(self)):
            return None
        times = sorted(self._counts)
        reached = list(accumulate(self._counts[time] for time in times))
        figures = {
            name: times[bisect_left(reached, count * p / 100)] / 1e3 for name, p in PERCENTILES.items()
        }
        return figures | {"mean": round(self.total_s / count * 1e3, 3), "max": times[-1] / 1e3}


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
