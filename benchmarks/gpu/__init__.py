"""The CUDA back end with its input on the device: times where there is a GPU, and counted costs where not."""

from collections.abc import Iterator

from benchmarks.targets import Case
from tests.devices import EMULATED

if EMULATED:
    from benchmarks.gpu import counted as _suite
else:
    from benchmarks.gpu import timed as _suite

TITLE = "GPU, input resident"


def method() -> str:
    return _suite.method()


def cases() -> Iterator[Case]:
    return _suite.cases()
