"""Benchmark boxsieve beside its peers. A run of every suite also writes docs/benchmarks.md and its chart."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from benchmarks import report
from benchmarks.frames import ROOT
from benchmarks.harness import ROUNDS
from benchmarks.suites import chosen, run_suite
from benchmarks.targets import Section

# The wire suite retunes this process's allocator, so it follows the others that use the CPU.
SUITES = ("cpu", "heads", "merge", "onnx_operator", "wire", "gpu")
_CHART = "images/benchmarks.svg"


def _write_page(sections: list[Section], rounds: int, docs: Path) -> None:
    from benchmarks import chart

    (docs / _CHART).parent.mkdir(parents=True, exist_ok=True)
    chart.draw(sections, docs / _CHART)
    command = "make bench" + ("" if rounds == ROUNDS else f" ARGS=--rounds={rounds}")
    (docs / "benchmarks.md").write_text(report.as_page(sections, command, rounds, _CHART), "utf-8")
    print(f"wrote {docs / 'benchmarks.md'}")


def main(words: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"suites ({', '.join(SUITES)}) and cases, such as 'nms-*'; these only print"
    )
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="default: %(default)s")
    parser.add_argument("--list", action="store_true", help="name the cases and run none")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", help="where a full run writes")
    arguments = parser.parse_intermixed_args(words)
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    patterns = [name for name in arguments.names if name not in SUITES]
    names = [name for name in SUITES if name in arguments.names] or SUITES
    suites = {name: import_module(f"benchmarks.{name}") for name in names}
    cases = {name: chosen(suite.cases(), patterns) for name, suite in suites.items()}
    for pattern in patterns:
        if not any(chosen(each, [pattern]) for each in cases.values()):
            parser.error(f"no suite or case is named {pattern!r}; --list names them")

    sections = []
    for name, suite in suites.items():
        if arguments.list:
            print(f"{name}: {' '.join(case.name for case in cases[name])}")
        elif cases[name]:
            sections.append(run_suite(suite, cases[name], arguments.rounds))
            print(f"\n{report.as_text(sections[-1])}\n", flush=True)
    if failed := [row.work for section in sections for row in section.rows if row.failed]:
        raise SystemExit(f"failed, so nothing was written: {', '.join(failed)}")
    if sections and not arguments.names:
        _write_page(sections, arguments.rounds, arguments.docs)
