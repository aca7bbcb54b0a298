"""The figures of a stage, and warnings about them."""

from collections.abc import Iterator, Mapping
from types import SimpleNamespace

from boxsieve_client.load.stages import Stage
from boxsieve_client.load.tally import Tally

Milliseconds = Mapping[str, float] | None

# Python runs a worker on about one core, so near this it cannot send any faster.
_BUSY_SHARE = 0.85
_STARVED_SHARE = 0.25


class StageReport(SimpleNamespace):
    """One entry of the JSON report's `stages`; docs/load-testing.md describes the fields."""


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
