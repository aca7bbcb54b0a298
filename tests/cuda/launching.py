"""What the tests of the emulator share."""

import functools
from contextlib import contextmanager
from pathlib import Path

import cupy
import pytest

from tests.devices import EMULATED

emulator_only = pytest.mark.skipif(not EMULATED, reason="tests the emulator, and this run uses a real GPU")


@functools.cache
def module(file_name):
    source = Path(__file__).with_name(file_name).read_text()
    return cupy.RawModule(code=source, options=("--fmad=false",))


def launch(file_name, kernel, *arguments, blocks=1, threads=64):
    module(file_name).get_function(kernel)((blocks,), (threads,), arguments)


@contextmanager
def faults(match):
    """The block must end in the emulator's report of a fault. CUDA works again afterwards."""
    import cuda_emulator

    with pytest.raises(cuda_emulator.DeviceFault, match=match) as caught:
        yield caught
    cuda_emulator.clear_sticky_error()
