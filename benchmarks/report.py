"""Results as text for the terminal, and as the docs page."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from datetime import date

from benchmarks import machine
from benchmarks.targets import Row, Section, duration

HEADER = ("work", "boxsieve", "against", "its time", "ratio", "target", "result")
_PAGE_WIDTH = 120
_METHOD = """\
Each contender's answer is compared with boxsieve's before it is timed, and again after; any difference is
noted under the table. Contenders take turns for up to {rounds} rounds in one invocation, and a time is the
median over the rounds. A peer that takes over a second is run once. Peers get their input in their own form,
and their sessions, beforehand. A ratio is the other's time over boxsieve's, so that more is better, unless it
says "its time". Trust the ratios before the times."""
_SELECTING = """\
`make bench ARGS="cpu 'nms-*'"` runs the suites or cases named and only prints; `ARGS=--list` names them."""


def cells(row: Row) -> tuple[str, ...]:
    ours, theirs = map(duration, row.seconds) if row.seconds else ("", "")
    ratio = row.target.ratio_text(row.speedup) if row.seconds else ""
    return row.work, ours, row.against, theirs, ratio, row.target.text, row.verdict


def tally(rows: Sequence[Row]) -> str:
    counts = Counter(row.verdict for row in rows)
    not_run = f", {counts['NOT RUN']} not run" if counts["NOT RUN"] else ""
    return f"Targets: {counts['met']} met, {counts['MISSED']} missed{not_run}."


def as_text(section: Section) -> str:
    """The timed rows come last."""
    blocks = [f"== {section.title}", _wrapped(section.method)]
    for table in section.tables:
        blocks += [_wrapped(f"{table.title}. {table.method}"), _aligned([table.header, *table.rows])]
    if section.rows:
        blocks += [_remarks(section.rows), _aligned([HEADER, *map(cells, section.rows)]), tally(section.rows)]
    return "\n\n".join(filter(None, blocks))


def as_page(sections: Sequence[Section], command: str, rounds: int, chart: str) -> str:
    rows = [row for section in sections for row in section.rows]
    blocks = [
        "# Benchmarks",
        _wrapped(f"`{command}` wrote this page on {date.today()}. {tally(rows)} {_SELECTING}"),
        f"![Each ratio in the tables below, beside its target]({chart})",
        _wrapped(_METHOD.format(rounds=rounds)),
        _wrapped(f"Hardware: {machine.hardware()}. Software: {machine.versions()}."),
    ]
    for section in sections:
        blocks += [f"## {section.title}", _wrapped(section.method)]
        if section.rows:
            blocks += [_markdown(HEADER, [cells(row) for row in section.rows]), _remarks(section.rows)]
        for table in section.tables:
            blocks += [f"### {table.title}", _wrapped(table.method), _markdown(table.header, table.rows)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, _PAGE_WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _remarks(rows: Sequence[Row]) -> str:
    lines = dict.fromkeys(f"- {row.work}: {row.remark}" for row in rows if row.remark)
    return "\n".join(_wrapped(line, "  ") for line in lines)


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return (
        "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)) if rows else ""
    )
