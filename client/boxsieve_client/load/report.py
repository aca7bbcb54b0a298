"""The figures of a stage, warnings about them, and whether they meet the objectives."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from boxsieve_client.load.stages import Stage
from boxsieve_client.load.tally import WRONG_ANSWER, Tally

Milliseconds = Mapping[str, float] | None

# Python runs a worker on about one core, so near this it cannot send any faster.
_BUSY_SHARE = 0.85
_STARVED_SHARE = 0.25


@dataclass(frozen=True, kw_only=True)
class StageReport:
    """One entry of the JSON report's `stages`; docs/load-testing.md describes the fields."""

    label: str
    concurrency: int | None
    rate: float | None
    elapsed_s: float
    requests: int
    answered: int
    throughput: float
    latency_ms: Milliseconds
    server_queue_ms: Milliseconds
    server_compute_ms: Milliseconds
    send_lag_ms: Milliseconds
    errors: Mapping[str, int]
    error_messages: Mapping[str, str]
    tester_cpu: float
    warnings: Sequence[str]


def summarise(stage: Stage, tally: Tally) -> StageReport:
    latency, lag = tally.latency.milliseconds(), tally.send_lag.milliseconds()
    return StageReport(
        label=stage.label,
        concurrency=stage.in_flight if stage.rate is None else None,
        rate=stage.rate,
        elapsed_s=round(tally.elapsed_s, 3),
        requests=tally.request_count,
        answered=len(tally.latency),
        throughput=round(tally.throughput, 2),
        latency_ms=latency,
        server_queue_ms=tally.queue.milliseconds(),
        server_compute_ms=tally.compute.milliseconds(),
        send_lag_ms=lag,
        errors=dict(tally.errors.most_common()),
        error_messages=tally.messages,
        tester_cpu=round(tally.busy_share, 2),
        warnings=list(_warnings(stage, tally, latency, lag)),
    )


def _warnings(stage: Stage, tally: Tally, latency: Milliseconds, lag: Milliseconds) -> Iterator[str]:
    cure = "raise --processes, or give it cores of its own"
    if tally.starved_share >= _STARVED_SHARE:
        waited = f"it waited for a core {tally.starved_share:.0%} of the time"
        yield f"the tester is a bottleneck: {waited}; give it cores or a machine of its own"
    elif tally.busy_share >= _BUSY_SHARE:
        yield f"the tester is the bottleneck: a worker used {tally.busy_share:.0%} of a core; {cure}"
    elif latency and lag and (late := [p for p in ("p50", "p99") if lag[p] > max(1, latency[p] / 2)]):
        yield f"the tester is the bottleneck: it sent {lag[late[0]]:.1f} ms late at {late[0]}; {cure}"
    if tally.held_count:
        yield (
            f"{tally.held_count:,} requests waited because {stage.in_flight} were in flight "
            "(--max-in-flight); the wait is in their latency"
        )


@dataclass(frozen=True, kw_only=True)
class Objectives:
    """Every stage must meet the limits on latency and errors, and the best one `min_throughput`."""

    max_latency_ms: Mapping[str, float]
    min_throughput: float | None = None
    max_error_rate: float | None = None

    def missed(self, stages: Sequence[StageReport]) -> list[str]:
        missed = [f"{stage.label}: {miss}" for stage in stages for miss in self._missed_in(stage)]
        best = max((stage.throughput for stage in stages), default=0)
        if self.min_throughput is not None and best < self.min_throughput:
            missed.append(f"throughput reached {best:g}/s, short of {self.min_throughput:g}/s")
        return missed

    def _missed_in(self, stage: StageReport) -> Iterator[str]:
        if wrong := stage.errors.get(WRONG_ANSWER):
            yield f"{wrong:,} answers differ from the local run"
        if stage.latency_ms is None:
            yield "no request got a good answer"
            return
        for name, limit in self.max_latency_ms.items():
            if stage.latency_ms[name] > limit:
                yield f"{name} latency is {stage.latency_ms[name]:g} ms, over {limit:g} ms"
        # Latency counts only good answers, so a server must not meet an objective by refusing requests.
        stated = self.max_latency_ms or self.min_throughput is not None or self.max_error_rate is not None
        error_rate, allowed = (stage.requests - stage.answered) / stage.requests, self.max_error_rate or 0
        if stated and error_rate > allowed:
            yield f"the error rate is {error_rate:.3g}, over {allowed:g} (--max-error-rate)"
