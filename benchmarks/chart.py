"""The page's ratios to peers, each as a bar from parity on a log axis."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.report import published
from benchmarks.targets import Row, Section, figure

_FASTER, _SLOWER = "#2a78b5", "#d9662b"
_ROW_INCHES = 0.22


def draw(sections: Sequence[Section], path: Path) -> None:
    groups = {section.title: _against_peers(section) for section in sections}
    groups = {title: rows for title, rows in groups.items() if rows}
    heights = [len(rows) + 0.5 for rows in groups.values()]
    speedups = [row.speedup for rows in groups.values() for row in rows]
    with matplotlib.rc_context({"font.size": 9, "svg.hashsalt": "boxsieve"}):
        chart = Figure((10, _ROW_INCHES * sum(heights) + 0.4 * len(groups) + 0.9), layout="constrained")
        panels = chart.subplots(len(groups), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
        for panel, (title, rows) in zip(panels, groups.items(), strict=True):
            _draw_rows(panel, title, rows)
        panels[-1].set_xlim(min(*speedups, 1) / 2, max(*speedups, 15) * 4)
        panels[-1].set_xlabel(
            "the other's time over boxsieve's (log scale; boxsieve is faster to the right of 1x)"
        )
        chart.savefig(path, metadata={"Date": None})


def _against_peers(section: Section) -> list[Row]:
    """The other rows have a floor, such as one read of the input, in place of a peer."""
    return [row for row in published(section.rows) if row.seconds and not row.target.as_cost]


def _draw_rows(panel: Axes, title: str, rows: Sequence[Row]) -> None:
    for position, row in enumerate(rows):
        panel.barh(
            position, row.speedup - 1, left=1, height=0.65, color=_FASTER if row.speedup > 1 else _SLOWER
        )
        end = (max(row.speedup, 1), position)
        panel.annotate(f"{figure(row.speedup)}x", end, (5, 0), textcoords="offset points", va="center")
    panel.set_yticks(range(len(rows)), [f"{row.work} vs {row.against}" for row in rows])
    panel.set_ylim(len(rows) - 0.25, -0.75)
    panel.set_xscale("log")
    panel.xaxis.set_major_formatter("{x:,g}x")
    panel.set_title(title, loc="left", fontweight="bold", fontsize=10)
    panel.axvline(1, color="#555555", linewidth=0.8)
    panel.grid(axis="x", color="#e6e6e6")
    panel.set_axisbelow(True)
    panel.tick_params(which="both", length=0)
    panel.spines[:].set_visible(False)
