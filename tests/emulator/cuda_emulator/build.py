"""Builds the runtime and CUDA sources with g++, into a cache that processes share."""

import ctypes
import fcntl
import functools
import hashlib
import os
import re
import subprocess
from pathlib import Path

from cuda_emulator.errors import CompileException

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("CUDA_EMULATOR_CACHE_DIR", HERE.parents[2] / "build" / "emulator"))

COMMON_FLAGS = ["-std=gnu++17", "-fPIC", "-fvisibility=hidden", "-fno-plt", "-fno-exceptions"]
COMMON_FLAGS += ["-fno-strict-aliasing", f"-I{HERE / 'include'}"]
RUNTIME_FLAGS = ["-O2", "-flto", "-flto-partition=none", "-Wall", "-Wextra", "-shared"]
MODULE_FLAGS = [
    *("-O1", "-g1", "-w", "-nostdinc", "-fno-gnu-unique", "-fno-threadsafe-statics", "-fno-stack-protector"),
    *("-ffp-contract=off", "-fno-math-errno", "-fsigned-char", "-finline-small-functions"),
    # The runtime answers the sanitizers' calls itself: see accesses.cpp and undefined.cpp.
    *(
        "-fsanitize=thread",
        "--param=tsan-instrument-func-entry-exit=0",
        "--param=tsan-distinguish-volatile=1",
    ),
    "-fsanitize=alignment,bounds-strict,shift-exponent,return,float-cast-overflow",
    *("-fsanitize=integer-divide-by-zero,signed-integer-overflow", "-fno-sanitize-recover=all"),
    # These would add loads and stores that the source does not make, and so races that it does not have.
    *("-fno-tree-loop-im", "-fno-ssa-phiopt", "-fno-tree-cselim"),
]
LINK_FLAGS = ["-shared", "-nostdlib", "-Wl,--no-undefined,-z,now", "-lm", "-lc", "-lgcc"]


def _parenthesized(depth):
    return rf"\((?:[^()]|{_parenthesized(depth - 1)})*\)" if depth else r"\([^()]*\)"


_BOUNDS = rf"(?:__launch_bounds__\s*({_parenthesized(4)})\s*)?"
_KERNEL = re.compile(rf"__global__\s+{_BOUNDS}void\s+{_BOUNDS}(\w+)\s*({_parenthesized(4)})")


def _with_entry(kernel):
    """Declare the kernel, export its description from the same scope, then go on to define it."""
    early_bounds, late_bounds, name, parameters = kernel.groups()
    description = f"emulator::Entry<{name}>::describe{early_bounds or late_bounds or '()'}"
    exported = f'extern "C" __attribute__((visibility("default"))) const emulator::Kernel emulated_{name}'
    added = f"void {name}{parameters}; {exported} = {description}; void {name}"
    lines_before = kernel.string.count("\n", kernel.start(), kernel.start(4))
    return re.sub(r"\n(#.*)?", " ", added) + "\n" * lines_before + parameters


def _gxx(*arguments, text=None):
    finished = subprocess.run(["g++", *map(str, arguments)], input=text, capture_output=True, text=True)
    if finished.returncode:
        raise CompileException(finished.stderr, text, "module.cu", arguments, "g++")
    return finished.stdout


@functools.cache
def _toolchain_digest():
    files = [Path(__file__), *sorted(HERE.glob("include/**/*.*"))]
    return _digest(_gxx("--version"), _gxx("-dumpmachine"), *(file.read_text() for file in files))


def _digest(*texts):
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:24]


def _cached(name, build):
    CACHE.mkdir(parents=True, exist_ok=True)
    library = CACHE / f"{name}.so"
    with open(library.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            unfinished = library.with_suffix(".unfinished")
            build(unfinished)
            unfinished.rename(library)
    return library


@functools.cache
def _runtime_path():
    """Modules know the runtime by its soname alone, so a change to it rebuilds none of them."""
    name = "runtime-" + _digest(_toolchain_digest(), *map(Path.read_text, sorted(HERE.glob("runtime/*.*"))))
    command = [
        *COMMON_FLAGS,
        *RUNTIME_FLAGS,
        "-Wl,-soname,cuda_emulator.so",
        *sorted(HERE.glob("runtime/*.cpp")),
    ]
    return _cached(name, lambda output: _gxx(*command, "-o", output))


@functools.cache
def runtime():
    library = ctypes.CDLL(_runtime_path())
    address, unsigned, integer = ctypes.c_size_t, ctypes.c_uint, ctypes.c_int
    library.emulator_launch.argtypes = [
        address,
        ctypes.c_void_p,
        unsigned,
        unsigned,
        integer,
        ctypes.c_uint64,
    ]
    library.emulator_fault_text.restype = ctypes.c_char_p
    library.emulator_set_buffer.argtypes = [address, address, integer, address]
    library.emulator_find_buffer.argtypes = [address]
    library.emulator_find_buffer.restype = address
    return library


def build_module(source, options):
    """Return the path of a library that exports `emulated_NAME` for each kernel in `source`."""
    flags = [*COMMON_FLAGS, *MODULE_FLAGS]
    definitions = [option for option in options if option.startswith(("-D", "-U", "-I"))]

    def build(output):
        file = output.with_suffix(".cu")  # Kept, so that a fault can quote its line.
        file.write_text(source)
        expanded = _gxx(*flags, *definitions, "-include", "emulator/prelude.h", "-E", "-xc++", file)
        compile_and_link = ["-xc++-cpp-output", "-", "-xnone", _runtime_path(), *LINK_FLAGS, "-o", output]
        _gxx(*flags, *compile_and_link, text=_KERNEL.sub(_with_entry, expanded))

    return _cached(_digest(_toolchain_digest(), source, *definitions), build)
