"""How many threads this process can keep busy."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from boxsieve.basics import checks


def thread_limit() -> int:
    if text := os.environ.get("BOXSIEVE_THREADS", "").strip():
        value = int(text) if text.isdecimal() else text
        return checks.integer("BOXSIEVE_THREADS", value, 1, cure="or leave it unset")
    return min([len(os.sched_getaffinity(0)), *cpu_quotas()])


def cpu_quotas(root: Path = Path("/")) -> Iterator[int]:
    """In cores, rounded up: of this process's control group and those above it, under version 1 or 2."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
                group = Path(name.lstrip("/"))
                for level in (group, *group.parents):  # A container may see its own group as the top.
                    folder = root / "sys/fs/cgroup" / ("cpu" if controllers else "") / level
                    with suppress(OSError):
                        quota, period = " ".join((folder / file).read_text() for file in files).split()
                        if quota.isdecimal():
                            yield math.ceil(int(quota) / int(period))
