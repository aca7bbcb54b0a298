"""Sweep the constants of boxsieve/running/cuda/tuning.py on a GPU, and print the best set.

Each pass halves and doubles every constant in turn, and keeps the changes that pay. A set's cost is the
geometric mean of its device times over the benchmarks' workloads, relative to the present constants'.
Every answer is compared with the CPU back end's, and the exit status is 1 if one differs.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from statistics import geometric_mean

from benchmarks.checks import Mismatch
from benchmarks.frames import EVALUATION, busiest_frame, real_batch
from benchmarks.gpu import workloads
from benchmarks.harness import Clock
from benchmarks.targets import duration
from boxsieve.running.cuda import tuning
from boxsieve.running.cuda.sources import MODULES
from boxsieve.running.cuda.tuning import Tuning
from scripts.warm_caches import compile_cuda
from tests.devices import EMULATED

BUDGET_S = 240  # No measurement starts after this, which leaves a minute for the last one.
LEAST_GAIN = 0.01  # Less is noise.

Costs = Callable[[Sequence[Tuning]], Iterator[tuple[Tuning, float]]]
"""Yields the cost of each set that can be used."""


def changed(start: Tuning, **values: int) -> Tuning | None:
    try:
        return replace(start, **values)
    except ValueError:
        return None


def differences(start: Tuning, other: Tuning) -> dict[str, int]:
    return {name: value for name, value in asdict(other).items() if value != getattr(start, name)}


def neighbours(start: Tuning) -> list[Tuning]:
    """The legal sets with one size halved or doubled."""
    steps = [
        changed(start, **{name: step})
        for name, value in asdict(start).items()
        for step in ((value - 1, value + 1) if name.endswith("_bits") else (value // 2, value * 2))
        if step > 0
    ]
    return list(filter(None, steps))


def search(start: Tuning, costs_of: Costs, deadline: float) -> tuple[Tuning, float]:
    """The cheapest set found, and its cost. That of `start` is 1."""
    costs, tried = {start: 1.0}, {start}

    def measure(candidates: Sequence[Tuning]) -> None:
        new = [candidate for candidate in candidates if candidate not in tried]
        tried.update(new)
        for candidate, cost in costs_of(new) if new and time.monotonic() < deadline else ():
            costs[candidate] = cost
            if time.monotonic() > deadline:
                return

    best = start
    while True:
        around = neighbours(best)
        measure(around)
        gains = [each for each in around if costs.get(each, 1) < costs[best] * (1 - LEAST_GAIN)]
        if not gains:
            return best, costs[best]
        gains.sort(key=costs.__getitem__, reverse=True)
        changes = {name: value for each in gains for name, value in differences(best, each).items()}
        together = changed(best, **changes) or best
        measure([together])
        best = min(gains[-1], together, key=lambda each: costs.get(each, 1))


class Bench:
    """Times the workloads under other constants, and prints each set's figures as they come."""

    def __init__(self, chosen: Sequence[workloads.Workload], clock: Clock) -> None:
        self._work = [(workload.on_device(), workload.checker()) for workload in chosen]
        self._clock, self._start = clock, tuning.ACTIVE
        self.wrong: list[Tuning] = []
        self._baseline = self._times(self._start)
        for workload, seconds in zip(chosen, self._baseline, strict=True):
            print(f"{workload.work}: {duration(seconds)}", flush=True)

    def costs(self, candidates: Sequence[Tuning]) -> Iterator[tuple[Tuning, float]]:
        failures = compile_cuda(candidates, [module for module in MODULES if not module.rotated])
        for candidate in candidates:
            print(f"{differences(self._start, candidate)}: ", end="", flush=True)
            if candidate in failures:
                print("does not compile")
                continue
            try:
                ratios = [new / old for new, old in zip(self._times(candidate), self._baseline, strict=True)]
            except Mismatch as error:
                print(f"WRONG: {error}")
                self.wrong.append(candidate)
                continue
            print(f"{geometric_mean(ratios):.3f} ({' '.join(f'{ratio:.2f}' for ratio in ratios)})")
            yield candidate, geometric_mean(ratios)

    def _times(self, candidate: Tuning) -> list[float]:
        tuning.ACTIVE = candidate
        try:
            for call, check in self._work:
                check(call())
            return [self._clock(call) for call, _ in self._work]
        finally:
            tuning.ACTIVE = self._start


def all_workloads() -> list[workloads.Workload]:
    photo, frame = busiest_frame()
    return [
        workloads.frames(f"{photo} frame", frame),
        workloads.frames(f"{photo} frame at the evaluation setting", frame, EVALUATION),
        workloads.frames("32 frames", real_batch(32)),
        *map(workloads.nms, (1_000, 3_000, 10_000, 100_000)),
        workloads.get_valid_counts(24),
        workloads.argwhere(24),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=BUDGET_S, help="default: %(default)s")
    deadline = time.monotonic() + parser.parse_args().seconds
    if EMULATED:
        sys.exit("tuning needs a GPU, and the driver reports none")
    from benchmarks.gpu.clocks import device_clock

    compile_cuda([tuning.ACTIVE])
    bench = Bench(all_workloads(), device_clock)
    best, cost = search(tuning.ACTIVE, bench.costs, deadline)
    print(f"\nThe best set takes {cost:.3f} of the present one's time:\n{best}")
    if bench.wrong:
        print(f"{len(bench.wrong)} sets gave a wrong answer, which no constant should be able to cause")
    return int(bool(bench.wrong))


if __name__ == "__main__":
    sys.exit(main())
