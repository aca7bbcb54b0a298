"""The CUDA modules: their kernels, source text and compile options."""

import re
from pathlib import Path
from typing import NamedTuple

from boxsieve.running.cuda.plain import as_plain_source
from boxsieve.running.cuda.structs import shape_bytes
from boxsieve.running.cuda.tuning import Tuning

_FOLDER = Path(__file__).parents[2] / "native" / "cuda"
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_KERNEL = re.compile(r"__global__ void[^{]*?\s(?!__)(\w+)\((?!\d)")

OLDEST_CAPABILITIES = {12: (6, 0), 13: (7, 5)}
"""The oldest card that the kernels are compiled for, by CUDA's major version."""


class Module(NamedTuple):
    file: str
    rotated: bool
    kernels: tuple[str, ...]


# Kernels that compare boxes are compiled for upright and for rotated ones.
_COMPARE_BOXES = ("frames.cu", "strips.cu", "grid.cu", "soft.cu")

MODULES = tuple(
    Module(file.name, rotated, tuple(_KERNEL.findall(file.read_text("utf-8"))))
    for rotated in (False, True)
    for file in sorted(_FOLDER.glob("*.cu"))
    if not rotated or file.name in _COMPARE_BOXES
)


def module_of(kernel: str, rotated: bool) -> Module:
    holders = [module for module in MODULES if kernel in module.kernels]
    return holders[-1] if rotated else holders[0]


def module_source(module: Module) -> str:
    """The source with our headers inlined, since CuPy's cache would not notice a change in one."""
    included: set[Path] = set()

    def inlined(file: Path) -> str:
        if file in included:
            return ""
        included.add(file)
        text = file.read_text("utf-8").replace("#pragma once\n", "")
        return _INCLUDE.sub(lambda match: inlined((file.parent / match[1]).resolve()), text)

    return inlined(_FOLDER / module.file) + (as_plain_source() if module.file == "plain.cu" else "")


def compile_options(module: Module, tuning: Tuning) -> tuple[str, ...]:
    defines = {
        "THREADS": tuning.threads,
        "WIDE_THREADS": tuning.wide_threads,
        "CHUNK_BITS": tuning.chunk_bits,
        "STRIP": tuning.strip,
        "GRID_LANES": tuning.grid_lanes,
        "MERGE_LANES": tuning.merge_lanes,
        "ROTATED": int(module.rotated),
        "SHAPE_BYTES": shape_bytes(module.rotated),
    }
    # A fused multiply-add rounds once where the CPU back end rounds twice.
    return ("--std=c++17", "--fmad=false", *(f"-DBOXSIEVE_{name}={value}" for name, value in defines.items()))
