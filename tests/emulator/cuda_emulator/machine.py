"""The emulated machine: its settings, each thread's current device, counters and sticky errors.

Settings are read from the environment at each use, so a test can change them.
"""

import contextlib
import dataclasses
import os
import threading
from pathlib import Path

from cuda_emulator.errors import ILLEGAL_ADDRESS, INVALID_DEVICE, NO_DEVICE, CUDARuntimeError


def seed():
    return int(os.environ.get("CUDA_EMULATOR_SEED", 0))


def memory_bytes():
    return int(os.environ.get("CUDA_EMULATOR_MEMORY_BYTES", 4 << 30))


def device_count():
    count = int(os.environ.get("CUDA_EMULATOR_DEVICES", 1))
    if count == 0 or os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        raise CUDARuntimeError(NO_DEVICE)
    return count


def check_device(device):
    if not 0 <= device < device_count():
        raise CUDARuntimeError(INVALID_DEVICE)


_this_thread = threading.local()


def current_device():
    device_count()
    return getattr(_this_thread, "device", 0)


def set_device(device):
    check_device(device)
    _this_thread.device = device


def has_context():
    """Whether this thread was given a device. The driver's calls, unlike CuPy's, do not see to that."""
    return hasattr(_this_thread, "device")


@dataclasses.dataclass
class Counters:
    launches: int = 0
    synchronizations: int = 0  # Calls that block the host until the device has caught up.
    bytes_to_device: int = 0
    bytes_to_host: int = 0
    allocations: int = 0  # Of device or pinned memory.
    modules_compiled: int = 0  # Whether or not the disk cache had them.


counters = Counters()
_counters_lock = threading.Lock()


def count(name, amount=1):
    with _counters_lock:
        setattr(counters, name, getattr(counters, name) + amount)


@contextlib.contextmanager
def counting():
    """Yield Counters that, once the block ends, hold what every thread did during it."""
    before, during = dataclasses.replace(counters), Counters()
    try:
        yield during
    finally:
        for name, value in vars(counters).items():
            setattr(during, name, value - getattr(before, name))


_sticky_status = 0


def inject_sticky_error(status=ILLEGAL_ADDRESS):
    """Fail every later launch, copy, allocation and wait, as a GPU does after a kernel faults."""
    global _sticky_status
    _sticky_status = status


def clear_sticky_error():
    inject_sticky_error(0)


def raise_sticky_error(kind=CUDARuntimeError):
    trigger = os.environ.get("CUDA_EMULATOR_FAULT_FILE")
    if not _sticky_status and trigger and Path(trigger).exists():
        inject_sticky_error()
    if _sticky_status:
        raise kind(_sticky_status)
