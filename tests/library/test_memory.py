"""Memory grows with the boxes, not with their pairs."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

import boxsieve
from tests.compare import assert_same_bits
from tests.devices import EMULATED
from tests.library import scenes
from tests.library.scenes import large_scene
from tests.processes import printed_by


def in_a_new_thread(function):
    """A thread has a workspace of its own, so a new one must allocate all that it needs."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


@pytest.mark.parametrize("scene", [scenes.spread, scenes.piles, scenes.three_decades, scenes.slivers])
def test_the_cpu_workspace_of_nms_is_under_300_bytes_a_box(scene):
    """By the peak resident memory of a new process, whose allocator returns what it frees."""
    code = f"""
import pathlib, re, boxsieve
from tests.library import scenes
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) * 1024
boxes, scores = scenes.large_scene(scenes.{scene.__name__}, 100_000)
boxsieve.ops.nms(boxes[:999], scores[:999], 0.5)
pathlib.Path("/proc/self/clear_refs").write_text("5")
before = peak()
boxsieve.ops.nms(boxes, scores, 0.5)
print(peak() - before)
"""
    assert 8 < int(printed_by("-c", code, MALLOC_MMAP_THRESHOLD_="65536")) / 100_000 < 300


def test_the_cuda_workspace_of_nms_is_under_300_bytes_a_box():
    import cupy

    boxes, scores = map(cupy.asarray, large_scene(scenes.spread, 30_000 if EMULATED else 100_000))
    pool = cupy.get_default_memory_pool()
    gc.collect()
    pool.free_all_blocks()
    before = pool.total_bytes()
    kept = in_a_new_thread(lambda: boxsieve.ops.nms(boxes, scores, 0.5))
    assert 8 < (pool.total_bytes() - before) / len(boxes) < 300
    assert_same_bits(kept, boxsieve.ops.nms(boxes.get(), scores.get(), 0.5))
