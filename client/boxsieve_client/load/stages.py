"""`Stage`: one level of load, held for a while. A sweep is several."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A closed loop keeps `in_flight` requests going. An open loop sends at `rate`, answered or not.

    Attributes:
        in_flight: The concurrency of a closed loop, or the most requests that an open loop has out.
        rate: Requests a second; None for a closed loop.
        poisson: An open loop's gaps are random, as those of many independent callers are.
        warm_up_s: How long the load runs before anything counts.
        duration_s: How long it is measured, unless `request_count` is set.
        request_count: Measure this many requests, however long they take.
        phase_s: Delays an open loop's schedule, so that workers take turns.
    """

    in_flight: int
    rate: float | None = None
    poisson: bool = False
    warm_up_s: float
    duration_s: float
    request_count: int | None = None
    phase_s: float = 0

    @property
    def label(self) -> str:
        return f"{self.in_flight} in flight" if self.rate is None else f"{self.rate:g}/s"

    def split(self, most_workers: int) -> list["Stage"]:
        """The share of each worker that has something to do."""
        workers = min(most_workers, self.in_flight, self.request_count or most_workers)
        return [
            replace(
                self,
                in_flight=_share(self.in_flight, worker, workers),
                rate=self.rate and self.rate / workers,
                request_count=self.request_count and _share(self.request_count, worker, workers),
                phase_s=worker / self.rate if self.rate else 0,
            )
            for worker in range(workers)
        ]


def _share(total: int, worker: int, workers: int) -> int:
    return len(range(worker, total, workers))
