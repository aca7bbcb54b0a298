"""What a time is held to, and the rows that report it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.harness import OURS, Timing


def duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{figure(seconds * scale)} {unit}"


def figure(value: float) -> str:
    """About three digits, without an exponent."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


@dataclass(frozen=True)
class Target:
    """`least_speedup` is of the other's time over ours, and None where a row is only for the record."""

    least_speedup: float | None = None
    text: str = ""
    as_cost: bool = False

    def ratio_text(self, speedup: float) -> str:
        return f"{figure(1 / speedup)}x its time" if self.as_cost else f"{figure(speedup)}x"


FOR_THE_RECORD = Target()


def faster(times: float) -> Target:
    return Target(times, f"{times:g}x")


def costs_at_most(times: float) -> Target:
    return Target(1 / times, f"at most {times:g}x", as_cost=True)


@dataclass(frozen=True)
class Row:
    """`seconds` is None for a row that was not run, and `remark` then says why."""

    work: str
    against: str
    target: Target = FOR_THE_RECORD
    seconds: tuple[float, float] | None = None  # Ours, then theirs.
    remark: str = ""
    failed: bool = False

    @property
    def speedup(self) -> float:
        assert self.seconds is not None
        return self.seconds[1] / self.seconds[0]

    @property
    def verdict(self) -> str:
        if self.seconds is None:
            return "FAILED" if self.failed else "NOT RUN"
        if self.target.least_speedup is None:
            return "slower" if self.speedup < 1 else ""
        return "met" if self.speedup >= self.target.least_speedup else "MISSED"


def compare(
    work: str, timings: Mapping[str, Timing], against: str | Iterable[str], target: Target, ours: str = OURS
) -> Row:
    """`ours` beside one contender, or beside the fastest of several, with the others in the remark."""
    names = sorted([against] if isinstance(against, str) else against, key=lambda name: timings[name].seconds)
    best, *others = names
    remarks = [f"{name} {timings[name].remark}." for name in (ours, *names) if timings[name].remark]
    if others:
        times = ", ".join(f"{name} {duration(timings[name].seconds)}" for name in others)
        remarks.insert(0, f"The slower peers: {times}.")
    if once := [name for name in names if timings[name].ran_once]:
        remarks.append(f"Run once: {', '.join(once)}.")
    return Row(work, best, target, (timings[ours].seconds, timings[best].seconds), " ".join(remarks))


class Table(NamedTuple):
    """Figures that are not times."""

    title: str
    method: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]


class Case(NamedTuple):
    """`run` takes the number of rounds. `name` selects it on the command line."""

    name: str
    run: Callable[[int], Sequence[Row | Table]]


class Section(NamedTuple):
    """One suite's results."""

    title: str
    method: str
    rows: list[Row]
    tables: Sequence[Table] = ()
