"""What `boxsieve load` shows while it runs, and when it is done."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from boxsieve.engine import checks
from boxsieve_client.cli.terminal import note, say
from boxsieve_client.load.report import StageReport
from boxsieve_client.load.stages import Stage
from boxsieve_client.load.tally import PERCENTILES
from boxsieve_client.load.workers import Progress

_RECENT_S = 2
_LOG_PERIOD_S = 5


@contextmanager
def showing_progress(stage: Stage, title: str) -> Iterator[Callable[[Progress], None]]:
    """A live bar on a terminal. Elsewhere, such as in a CI log, a line every few seconds."""
    console = Console(stderr=True)
    columns = title, progress.BarColumn(20), "{task.description}"
    began = logged = time.monotonic()
    history = deque([(began + stage.warm_up_s, Progress())])
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("warming up", total=stage.request_count or stage.warm_up_s + stage.duration_s)

        def show(latest: Progress) -> None:
            nonlocal logged
            now = time.monotonic()
            while len(history) > 1 and history[1][0] < now - _RECENT_S:
                history.popleft()
            text = _recent(history[0][1], latest, now - history[0][0])
            if now > history[0][0]:
                history.append((now, latest))
            done = latest.answered + latest.failed if stage.request_count else now - began
            bar.update(task, completed=done, description=text)
            if not console.is_terminal and now - logged >= _LOG_PERIOD_S:
                logged = now
                note(f"{title}: {text}")

        yield show


def _recent(earlier: Progress, latest: Progress, seconds: float) -> str:
    if seconds < 0.25:
        return "warming up"
    answered = latest.answered - earlier.answered
    mean = f", mean {(latest.latency_s - earlier.latency_s) / answered * 1e3:.2f} ms" if answered else ""
    return f"{answered / seconds:,.0f}/s{mean}, {checks.counted(latest.failed, 'error')}"


def print_stages(stages: Sequence[StageReport]) -> None:
    header = ["load", "requests", "errors", "good/s", *PERCENTILES, "queue", "compute"]
    rows = [header, *map(_row, stages)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *figures in rows:  # Not by rich, which would cut figures to fit the terminal.
        say("  ".join([label.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]))
    say("Times are in ms. Queue and compute are the server's own, at p50.")
    if any(0 < stage.answered < 1000 for stage in stages):
        say("Under 1,000 good answers, p99.9 is only the slowest one.")
    for stage in stages:
        for status, count in stage.errors.items():
            say(f"{stage.label}: {count:,} {status}: {stage.error_messages[status]}")


def _row(stage: StageReport) -> list[str]:
    return [
        stage.label,
        f"{stage.requests:,}",
        f"{stage.requests - stage.answered:,}",
        f"{stage.throughput:,.1f}",
        *(_milliseconds(stage.latency_ms, name) for name in PERCENTILES),
        _milliseconds(stage.server_queue_ms, "p50"),
        _milliseconds(stage.server_compute_ms, "p50"),
    ]


def _milliseconds(times: Mapping[str, float] | None, name: str) -> str:
    return f"{times[name]:.2f}" if times else "-"
