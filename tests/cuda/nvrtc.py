"""Compiles CUDA source as CuPy would, with no driver, and reads what ptxas says of each kernel.

The work happens in a child process, because `import cupy` here may find the emulator.
"""

import dataclasses
import pickle
import re
import subprocess
import sys

from tests.cuda.real_cupy import real_cupy_env


@dataclasses.dataclass(frozen=True)
class KernelUsage:
    registers: int
    shared_bytes: int
    stack_bytes: int
    spill_bytes: int  # Stores plus loads.


@dataclasses.dataclass(frozen=True)
class Compiled:
    cubin: bytes
    kernels: dict[str, KernelUsage]
    log: str


class CompileError(Exception):
    pass


# RawModule.compile() needs a device, so this takes the same steps through CuPy's private names.
_CHILD = """
import io, pickle, sys
import cupy

source, options, architecture = pickle.load(sys.stdin.buffer)
options = cupy._core.core.assemble_cupy_compiler_options(options)
if hasattr(cupy._core.core, "add_cupy_include_dirs"):  # A separate step from CuPy 14.3 on.
    options = cupy._core.core.add_cupy_include_dirs(cupy._core.core.add_runtime_include_dirs(options))
options += ("-ftz=true", f"-arch={architecture}", "--device-as-default-execution-space", "--ptxas-options=-v")
log = io.StringIO()
program = cupy.cuda.compiler._NVRTCProgram(source, "module.cu", method="cubin")
cubin, _ = program.compile(options, log)
pickle.dump((cubin, log.getvalue()), sys.stdout.buffer)
"""


def compile_cubin(source, options=(), architecture="sm_90"):
    child = subprocess.run(
        [sys.executable, "-c", _CHILD],
        input=pickle.dumps((source, tuple(options), architecture)),
        env=real_cupy_env(),
        capture_output=True,
    )
    if child.returncode:
        raise CompileError(child.stderr.decode())
    cubin, log = pickle.loads(child.stdout)
    _, *reports = log.split("Compiling entry function '")
    return Compiled(cubin, {report.split("'")[0]: _usage(report) for report in reports}, log)


def _usage(report):
    """A kernel's report also covers the functions it calls without inlining them."""

    def numbers(unit):
        return [int(number) for number in re.findall(rf"(\d+) {unit}", report)]

    return KernelUsage(
        registers=numbers("registers")[0],
        shared_bytes=sum(numbers("bytes smem")),
        stack_bytes=numbers("bytes stack frame")[0],
        spill_bytes=sum(numbers("bytes spill")),
    )
