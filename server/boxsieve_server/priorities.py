"""Gives the event loop more of a busy processor than gRPC's threads get."""

import os
from contextlib import suppress
from pathlib import Path

_GRPC_THREADS = ("event_engine", "lifeguard")  # Those that they start later inherit their priority.
_EXTRA_NICENESS = 5


def favour_event_loop() -> None:
    """In a flood those threads receive bodies as fast as they can, and only the loop can refuse them."""
    niceness = os.getpriority(os.PRIO_PROCESS, 0) + _EXTRA_NICENESS
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # It has ended.
            if (thread / "comm").read_text().strip() in _GRPC_THREADS:
                os.setpriority(os.PRIO_PROCESS, int(thread.name), niceness)
