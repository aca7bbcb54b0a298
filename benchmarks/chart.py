"""Every ratio as a bar from parity, on a log axis, with a mark at its target."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from benchmarks.targets import Row, Section

_COLOURS = {"target met": "#2a78b5", "target missed": "#d9662b", "no target": "#a3a9b0"}
_LEGEND_KEYS = {"met": "target met", "MISSED": "target missed"}
_TARGET_MARK = {"marker": "|", "markersize": 11, "markeredgewidth": 2, "color": "black", "linestyle": ""}
_ROW_INCHES = 0.22


def draw(sections: Sequence[Section], path: Path) -> None:
    groups = {section.title: [row for row in section.rows if row.seconds] for section in sections}
    groups = {title: rows for title, rows in groups.items() if rows}
    heights = [len(rows) + 0.5 for rows in groups.values()]
    speedups = [row.speedup for rows in groups.values() for row in rows]
    with matplotlib.rc_context({"font.size": 9, "svg.hashsalt": "boxsieve"}):
        figure = Figure((10, _ROW_INCHES * sum(heights) + 0.4 * len(groups) + 0.9), layout="constrained")
        panels = figure.subplots(len(groups), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
        for panel, (title, rows) in zip(panels, groups.items(), strict=True):
            _draw_rows(panel, title, rows)
        panels[-1].set_xlim(min(*speedups, 1) / 2, max(*speedups, 15) * 4)
        panels[-1].set_xlabel(
            "the other's time over boxsieve's (log scale; boxsieve is faster to the right of 1x)"
        )
        keys = [Patch(color=colour, label=label) for label, colour in _COLOURS.items()]
        keys.append(Line2D([], [], label="target", **_TARGET_MARK))
        figure.legend(handles=keys, loc="outside upper right", ncols=len(keys), frameon=False)
        figure.savefig(path, metadata={"Date": None})


def _draw_rows(panel: Axes, title: str, rows: Sequence[Row]) -> None:
    for position, row in enumerate(rows):
        colour = _COLOURS[_LEGEND_KEYS.get(row.verdict, "no target")]
        panel.barh(position, row.speedup - 1, left=1, height=0.65, color=colour)
        if row.target.least_speedup:
            panel.plot(row.target.least_speedup, position, **_TARGET_MARK)
        end = max(row.speedup, row.target.least_speedup or 1, 1)
        label = row.target.ratio_text(row.speedup)
        panel.annotate(label, (end, position), (5, 0), textcoords="offset points", va="center")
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
