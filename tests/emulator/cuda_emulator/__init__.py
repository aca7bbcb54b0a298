"""What runs behind the stand-in `cupy`, and the controls a real GPU lacks. See docs/testing-cuda.md."""

from cuda_emulator.errors import DeviceFault, LaunchRefused
from cuda_emulator.machine import clear_sticky_error, counters, counting, inject_sticky_error

__all__ = [
    "DeviceFault",
    "LaunchRefused",
    "clear_sticky_error",
    "counters",
    "counting",
    "inject_sticky_error",
]
