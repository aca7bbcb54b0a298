"""Choosing and running cases. A suite is a module with `TITLE`, `method()` and `cases()`."""

import sys
import time
import traceback
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from types import ModuleType

from benchmarks.report import cells
from benchmarks.targets import Case, Row, Section, Table


def chosen(cases: Iterable[Case], patterns: Sequence[str]) -> list[Case]:
    """The cases that match a shell pattern, or all of them if there is none."""
    return [case for case in cases if any(fnmatchcase(case.name, pattern) for pattern in patterns or ["*"])]


def run_suite(suite: ModuleType, cases: Iterable[Case], rounds: int) -> Section:
    results: list[Row | Table] = []
    for case in cases:
        print(f"{case.name} ... ", end="", file=sys.stderr, flush=True)
        start, earlier = time.monotonic(), len(results)
        try:
            results += case.run(rounds)
        except Exception as error:  # A wrong answer or a broken peer must not cost the other cases' figures.
            traceback.print_exc()
            results.append(Row(case.name, "", remark=f"{type(error).__name__}: {error}", failed=True))
        print(f"{time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)
        for row in results[earlier:]:  # At once, so that a run which is cut short loses no figure.
            if isinstance(row, Row):
                print(f"    {' | '.join(cells(row))}", file=sys.stderr, flush=True)
    rows, tables = ([each for each in results if isinstance(each, kind)] for kind in (Row, Table))
    return Section(suite.TITLE, suite.method(), rows, tables)
