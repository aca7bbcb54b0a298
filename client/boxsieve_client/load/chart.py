"""Latency against throughput, with one line for each percentile."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from boxsieve_client.load.report import StageReport
from boxsieve_client.load.tally import PERCENTILES


def draw_chart(stages: Sequence[StageReport], title: str) -> Figure:
    """A stage without a good answer has no latency, and is left out."""
    figure = Figure((9, 5), layout="constrained")
    axes = figure.add_subplot(xlabel="good answers a second", ylabel="latency, ms", yscale="log")
    axes.set_title(title, fontsize="medium", parse_math=False)
    answered = [(stage, stage.latency_ms) for stage in stages if stage.latency_ms]
    for name in reversed(PERCENTILES):
        axes.plot([s.throughput for s, _ in answered], [ms[name] for _, ms in answered], "o-", label=name)
    for stage, ms in answered:
        failed = 1 - stage.answered / stage.requests
        label = stage.label + (f", {failed:.1%} failed" if failed else "")
        axes.annotate(label, (stage.throughput, ms["p50"]), (0, -14), textcoords="offset points", ha="center")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_xlim(left=0)
    axes.margins(0.1)
    axes.grid(which="both", alpha=0.3)
    axes.legend()
    return figure


def save_chart(figure: Figure, path: Path) -> None:
    with rc_context({"svg.fonttype": "none"}):  # Text stays text, which can be searched and copied.
        figure.savefig(path)
