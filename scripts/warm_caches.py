"""Compile the kernels once, on every core, so that test workers and servers do not each compile them all."""

import os
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from boxsieve.running.cuda import tuning
from boxsieve.running.cuda.sources import MODULES, Module
from boxsieve.running.cuda.tuning import Tuning
from tests import devices


def compile_cuda(tunings: Iterable[Tuning], modules: Sequence[Module] = MODULES) -> dict[Tuning, Exception]:
    """Returns the compiler's error for each set of constants that it refused."""
    import cupy

    from boxsieve.running.cuda.device import load_kernel

    failures = {}

    def compile_one(constants: Tuning, module: Module) -> None:
        try:
            load_kernel(module.kernels[0], module.rotated, constants, 0)
        except cupy.cuda.compiler.CompileException as error:
            failures[constants] = error

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda pair: compile_one(*pair), product(tunings, modules)))
    return failures


if __name__ == "__main__":
    if devices.EMULATED:
        sys.path.insert(0, str(devices.EMULATOR))
    for error in compile_cuda([tuning.ACTIVE, tuning.SMALLEST]).values():
        raise error
