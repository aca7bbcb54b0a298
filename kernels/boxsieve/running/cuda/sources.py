"""The CUDA modules: their kernels, source text and compile options."""

import re
from pathlib import Path
from typing import NamedTuple

from boxsieve.running.cuda.plain import as_plain_source
from boxsieve.running.cuda.structs import shape_bytes
from boxsieve.running.cuda.tuning import Tuning

_FOLDER = Path(__file__).parents[2] / "native" / "cuda"
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)

OLDEST_CAPABILITIES = {12: (6, 0), 13: (7, 5)}
"""The oldest card that the kernels are compiled for, by CUDA's major version."""


class Module(NamedTuple):
    file: str
    rotated: bool
    kernels: tuple[str, ...]


# Kernels that compare boxes are compiled for upright and for rotated ones.
_COMPARE_BOXES = {
    "frames.cu": ("rank_window", "relate_window", "sieve_frame"),
    "strips.cu": ("decode_ranked", "screen_open", "screen_strip", "settle_strip"),
    "grid.cu": ("count_buckets", "allot_buckets", "fill_buckets", "settle_by_neighbours", "list_settled"),
    "soft.cu": ("suppress_softly",),
}
_OTHERS = {
    "plain.cu": ("select_candidates_plain", "rank_window_plain", "relate_window_plain", "sieve_frame_plain"),
    "select.cu": ("select_candidates",),
    "select_grids.cu": ("select_on_grids",),
    "merge.cu": ("join_source", "enclose_suppressed", "fuse_ranked"),
    "blend.cu": ("find_leaders", "blend_members"),
    "masks.cu": ("draw_masks",),
    "rank.cu": ("sort_runs", "merge_runs"),
    "gather.cu": ("gather_results", "write_words"),
    "compact.cu": ("mark_nonzero", "mark_valid_rows", "scan_counts", "list_positions", "list_coordinates"),
    "rows.cu": ("take_rows", "convert_boxes", "spread_picks", "list_triples", "reshape_indices"),
}

MODULES = (
    *(Module(file, False, kernels) for file, kernels in (_OTHERS | _COMPARE_BOXES).items()),
    *(Module(file, True, kernels) for file, kernels in _COMPARE_BOXES.items()),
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
