"""Compiles CUDA source as CuPy would, with no driver, and reads what ptxas says of each kernel.

The work happens in a child process, because `import cupy` here may find the emulator.
"""

import atexit
import dataclasses
import functools
import io
import pickle
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.cuda.real_cupy import real_cupy_env


@dataclasses.dataclass(frozen=True)
class KernelUsage:
    registers: int
    shared_bytes: int
    stack_bytes: int
    spill_bytes: int  # Stores plus loads.
    code_bytes: int


@dataclasses.dataclass(frozen=True)
class Compiled:
    cubin: bytes
    kernels: dict[str, KernelUsage]
    log: str


class CompileError(Exception):
    pass


@functools.cache
def _header_folder(_options, _architecture):
    return tempfile.TemporaryDirectory()


def _with_cub_first(source, options, architecture):
    """Parsing CUB takes longer than most modules do. NVRTC reuses it while the start and the options stay."""
    definitions = [option for option in options if option.startswith("-D")]
    lines = [f"#include <cub/block/block_{name}.cuh>" for name in ("reduce", "scan")]
    lines += ["#pragma nv_hdrstop", *(f"#define {each[2:].replace('=', ' ')}" for each in definitions)]
    others = tuple(option for option in options if option not in definitions)
    reuse = "--pch", "--pch-messages=false", f"--pch-dir={_header_folder(others, architecture).name}"
    return "\n".join([*lines, source]), others + reuse


def _compile_here(source, options, architecture):
    """RawModule.compile() needs a device, so this takes the same steps through CuPy's private names."""
    import cupy

    if "#include <cub/" in source:
        source, options = _with_cub_first(source, options, architecture)
    core, compiler = cupy._core.core, cupy.cuda.compiler
    options = core.assemble_cupy_compiler_options(options)
    if hasattr(core, "add_cupy_include_dirs"):  # A separate step from CuPy 14.3 on.
        options = core.add_cupy_include_dirs(core.add_runtime_include_dirs(options))
    options += ("-ftz=true", f"-arch={architecture}", "--device-as-default-execution-space")
    log = io.StringIO()
    try:
        program = compiler._NVRTCProgram(source, "module.cu", method="cubin")
        cubin, _ = program.compile((*options, "--ptxas-options=-v"), log)
    except compiler.CompileException as error:
        return None, str(error)
    return cubin, log.getvalue().replace("\0", "")


def _serve():
    while sys.stdin.buffer.peek(1):
        pickle.dump(_compile_here(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.flush()


@functools.cache
def _child():
    """One for all calls, since importing CuPy takes longer than most modules do."""
    command = [sys.executable, "-m", "tests.cuda.nvrtc"]
    root = Path(__file__).resolve().parents[2]
    child = subprocess.Popen(
        command, cwd=root, env=real_cupy_env(), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    atexit.register(child.communicate)
    return child


def compile_cubin(source, options=(), architecture="sm_90"):
    """Call from one thread at a time."""
    pickle.dump((source, tuple(options), architecture), _child().stdin)
    _child().stdin.flush()
    cubin, log = pickle.load(_child().stdout)
    if cubin is None:
        raise CompileError(log)
    _, *reports = log.split("Compiling entry function '")
    reports, sizes = {report.split("'")[0]: report for report in reports}, _section_sizes(cubin)
    return Compiled(cubin, {name: _usage(reports[name], sizes[f".text.{name}"]) for name in reports}, log)


def _section_sizes(elf):
    start, header_size, count, names_index = struct.unpack_from("<Q10xHHH", elf, 0x28)
    sections = [struct.unpack_from("<I20xQQ", elf, start + header_size * index) for index in range(count)]
    names = elf[sections[names_index][1] :]
    return {names[name : names.index(0, name)].decode(): size for name, _, size in sections}


def _usage(report, code_bytes):
    """A kernel's report also covers the functions it calls without inlining them."""

    def numbers(unit):
        return [int(number) for number in re.findall(rf"(\d+) {unit}", report)]

    return KernelUsage(
        registers=numbers("registers")[0],
        shared_bytes=sum(numbers("bytes smem")),
        stack_bytes=numbers("bytes stack frame")[0],
        spill_bytes=sum(numbers("bytes spill")),
        code_bytes=code_bytes,
    )


if __name__ == "__main__":
    _serve()
