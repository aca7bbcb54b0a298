"""Counts the warp instructions of each launch, under a driver that interprets PTX.

The driver must export two integers: `sim_stats`, which makes it report each launch, and `sim_order`, which
fixes the order of blocks. docs/testing-cuda.md says what the counts mean.
"""

import argparse
import ctypes
import os
import re
import sys
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.frames import EVALUATION, busiest_frame
from benchmarks.gpu import workloads

_ORDERS = {"forwards": 1, "backwards": 2}
_REPORT = re.compile(r"(\w+) +<<<.* all (\d+), busiest block (\d+), longest path (\d+)")


class Count(NamedTuple):
    name: str
    total: int
    busiest_block: int
    longest_path: int

    def __str__(self) -> str:
        return f"{self.name:<28}{self.total:>14,}{self.busiest_block:>16,}{self.longest_path:>16,}"


def _switch(name: str) -> ctypes.c_int:
    try:
        return ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), name)
    except (OSError, ValueError):
        sys.exit("this driver does not count instructions; on a GPU, use ncu --metrics sm__inst_executed.sum")


def _counted(call: Callable[[], Any]) -> tuple[Any, list[Count]]:
    """The driver reports each launch on the standard error."""
    reporting, standard_error = _switch("sim_stats"), os.dup(2)
    with tempfile.TemporaryFile("w+") as reports:
        os.dup2(reports.fileno(), 2)
        reporting.value = 1
        try:
            answer = call()
        finally:
            reporting.value = 0
            os.dup2(standard_error, 2)
            os.close(standard_error)
        reports.seek(0)
        return answer, [Count(name, *map(int, counts)) for name, *counts in _REPORT.findall(reports.read())]


def report(workload: workloads.Workload) -> None:
    order = _switch("sim_order")
    call, check = workload.on_device(), workload.checker()
    for direction, order.value in _ORDERS.items():
        answer, launches = _counted(call)
        check(answer)
        sums = (sum(column) for column in list(zip(*launches, strict=True))[1:])
        print(f"\n{workload.work}, with blocks run {direction}")
        print(f"{'':<28}{'in all':>14}{'busiest block':>16}{'longest path':>16}")
        print(*launches, Count("sum", *sums), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("box_counts", nargs="*", type=int, help="count only `nms`, of this many boxes")
    box_counts = parser.parse_args().box_counts
    if not box_counts:
        photo, frame = busiest_frame()
        report(workloads.frames(f"{photo} frame", frame))
        report(workloads.frames(f"{photo} frame at the evaluation setting", frame, EVALUATION))
    for box_count in box_counts or (100, 1_000, 10_000):
        report(workloads.nms(box_count))


if __name__ == "__main__":
    main()
