"""Results as text for the terminal, and as the docs page."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date
from fnmatch import fnmatchcase

from benchmarks import machine
from benchmarks.targets import Row, Section, Table, duration, figure

HEADER = ("work", "boxsieve", "against", "its time", "ratio", "target", "result")
_PAGE_WIDTH = 120
_METHOD = """\
Every answer is compared with boxsieve's before and after it is timed, and any difference is noted. The
contenders take turns for up to {rounds} rounds, and we report the median. Each peer gets its input ready in
its own form. A ratio is the other's time divided by boxsieve's, so above 1 boxsieve is faster. Ratios carry
over to other machines better than times do."""
_SELECTING = """\
Its terminal output has more cases, and `make bench ARGS=--list` names them."""
# Rows and tables that help only someone who is tuning boxsieve, or that lie between their neighbours.
_TERMINAL_ONLY = ("prefilter, *", "* at the same density", "bus frame*", "Code, registers*")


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
    blocks = [
        "# Benchmarks",
        _wrapped(f"`{command}` wrote this page on {date.today()}. {_SELECTING}"),
        f"![How many times as fast boxsieve is as each peer]({chart})",
        _wrapped(_METHOD.format(rounds=rounds)),
        _wrapped(f"Hardware: {machine.hardware()}. Software: {machine.versions()}."),
    ]
    for section in sections:
        rows = published(section.rows)
        blocks += [f"## {section.title}", _wrapped(section.method), _times(rows), _remarks(rows)]
        for table in section.tables:
            if _is_published(table.title):
                blocks += [f"### {table.title}", _wrapped(table.method), _figures(table)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def published(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if _is_published(row.work)]


def _is_published(title: str) -> bool:
    return not any(fnmatchcase(title, pattern) for pattern in _TERMINAL_ONLY)


def _times(rows: Sequence[Row]) -> str:
    """A line for each piece of work, with everything that it was compared with."""
    others = defaultdict(list)
    for row in rows:
        if row.seconds:
            ours, theirs = map(duration, row.seconds)
            others[row.work, ours].append(f"{row.against} {theirs} ({figure(row.speedup)}x)")
    lines = [(*ours, "; ".join(theirs)) for ours, theirs in others.items()]
    return _markdown(("work", "boxsieve", "compared with (ratio)"), lines)


def _figures(table: Table) -> str:
    """Without the verdicts, which are a last column named as in `HEADER`."""
    width = len(table.header) - (table.header[-1] == HEADER[-1])
    return _markdown(table.header[:width], [row[:width] for row in table.rows])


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
