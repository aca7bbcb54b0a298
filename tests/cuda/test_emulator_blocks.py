"""The emulator catches each bug in planted_between_blocks.cu, and passes the same kernel without it."""

import cupy
import numpy as np
import pytest

from tests.cuda.launching import emulator_only, faults, launch

pytestmark = emulator_only

BLOCKS = 32
RACES = {
    "count_without_an_atomic": "read .* another block's write",
    "blocks_store_different_values": "write .* another block's write",
    "read_of_another_blocks_word": "",
    "plain_read_of_a_counter": "read .*planted . 0 : 63.* another block's write",
    "counter_cleared_while_in_use": "write .* another block's write",
    "bytes_of_neighbours_overlap": "write .* another block's write",
    "hand_over_without_a_fence": "read .* another block's write",
    "store_after_the_fence": "read .* another block's write",
}


@pytest.fixture
def seeds(monkeypatch):
    return (monkeypatch.setenv("CUDA_EMULATOR_SEED", str(seed)) for seed in range(8))


def run(kernel, *, planted):
    words = cupy.zeros(2 * BLOCKS, np.int32)
    launch("planted_between_blocks.cu", kernel, words, np.int32(planted), blocks=BLOCKS, threads=1)
    return words.get()


@pytest.mark.parametrize("kernel", RACES)
def test_a_race_between_blocks_raises_in_every_order_and_its_twin_passes(seeds, kernel):
    for _ in seeds:
        with faults(f"{kernel}, .*race on global memory.*{RACES[kernel]}"):
            run(kernel, planted=True)
        assert run(kernel, planted=False)[0] == BLOCKS


def test_without_a_fence_a_volatile_store_arrives_after_the_flag_that_follows_it(seeds):
    kernel = "volatile_hand_over_without_a_fence"
    totals = [(run(kernel, planted=True)[0], run(kernel, planted=False)[0]) for _ in seeds]
    assert any(unfenced < BLOCKS for unfenced, _ in totals)
    assert all(fenced == BLOCKS for _, fenced in totals)


def test_no_late_store_is_lost(seeds):
    for _ in seeds:
        words = run("volatile_stores_arrive", planted=False)
        assert words[1:].view(np.int8)[:BLOCKS].tolist() == [1] * BLOCKS
        assert words[16 : 16 + BLOCKS].tolist() == [1, 2] * (BLOCKS // 2)
