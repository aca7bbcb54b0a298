"""Which CUDA the tests run on: a real device if the driver reports one, else the emulator."""

import ctypes
import os
import sys
from pathlib import Path

EMULATOR = Path(__file__).resolve().parent / "emulator"


def _real_device_count():
    """Asked of the driver itself, since importing CuPy here would shut the stand-in out."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


EMULATED = EMULATOR in (Path(entry).resolve() for entry in sys.path) or _real_device_count() == 0


def subprocess_env(**variables):
    """The environment in which a child process finds the same CUDA as this one."""
    env = os.environ | variables
    if EMULATED:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(EMULATOR), env.get("PYTHONPATH")]))
    return env


def is_emulated(device):
    return EMULATED and device != "cpu"
