"""Memory grows with the boxes, not with their pairs."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import boxsieve
from tests.compare import assert_same_bits
from tests.library import scenes
from tests.library.scenes import large_scene


def in_a_new_thread(function):
    """A thread has a workspace of its own, so a new one must allocate all that it needs."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


@pytest.mark.parametrize("scene", [scenes.spread, scenes.piles, scenes.three_decades, scenes.slivers])
def test_the_cpu_workspace_of_nms_is_under_300_bytes_a_box(scene):
    boxes, scores = large_scene(scene, 100_000)
    boxsieve.ops.nms(*large_scene(scenes.spread, 20_000), 0.5, device="cpu")  # Compiling allocates too.
    tracemalloc.start()
    try:
        in_a_new_thread(lambda: boxsieve.ops.nms(boxes, scores, 0.5, device="cpu"))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 8 < peak / len(boxes) < 300


def test_the_cuda_workspace_of_nms_is_under_300_bytes_a_box():
    import cupy

    boxes, scores = map(cupy.asarray, large_scene(scenes.spread, 100_000))
    pool = cupy.get_default_memory_pool()
    gc.collect()
    pool.free_all_blocks()
    before = pool.total_bytes()
    kept = in_a_new_thread(lambda: boxsieve.ops.nms(boxes, scores, 0.5))
    assert 8 < (pool.total_bytes() - before) / len(boxes) < 300
    assert_same_bits(kept, boxsieve.ops.nms(boxes.get(), scores.get(), 0.5))
