"""The emulator catches each bug in planted.cu, and passes the same kernel without it."""

import cupy
import numpy as np
import pytest

from tests.cuda.launching import emulator_only, faults, launch

pytestmark = emulator_only

EXPECTED = list(range(63, -1, -1))
RACE = r"race on shared memory: no __syncthreads\(\)"
STORAGE_RACE = "race on shared memory.*CUB TempStorage"

FAULTS = {
    "missing_barrier": "race on shared memory",
    "missing_barrier_before_reuse": RACE + r".*`values\[t\] = 0;`",
    "missing_barrier_after_atomics": "race on shared memory.*atomic",
    "missing_warp_barrier": r"race on shared memory: no __syncwarp\(\)",
    "warp_barrier_across_warps": RACE,
    "writers_disagree": "race on shared memory.*write.*write",
    "write_past_the_end": "thread 63: out-of-bounds write of 4 bytes.*offset 256 in a buffer of 256 bytes",
    "write_before_the_start": "thread 0: out-of-bounds write of 4 bytes.*offset -4 ",
    "read_past_the_end": "out-of-bounds read of 4 bytes",
    "index_past_a_shared_member": "thread 63: out-of-bounds array index",
    "null_pointer": "is not device memory",
    "misaligned_vector": "misaligned access",
    "barrier_after_return": "divergent barrier: 63 of 64 threads",
    "barriers_in_two_branches": "divergent barrier: this thread waits at",
    "lane_skips_a_vote": "names lanes 0xffffffff.*waiting: 0x0000ffff",
    "mask_omits_the_caller": "leaves out the calling lane",
    "thread_skips_a_scan": "divergent barrier: 63 of 64 threads",
    "scan_storage_reused": STORAGE_RACE,
    "reduce_storage_reused": STORAGE_RACE,
    "scan_storage_reused_in_a_union": STORAGE_RACE,
    "scan_for_another_block_size": "is for 32 threads, but the block has 64",
    "shift_by_the_width": "shift by",
    "division_by_zero": "division by zero",
    "index_overflow": "signed overflow",
    "float_too_large_for_its_integer": "does not fit the integer",
}
WRONG_ANSWERS = [
    "increment_without_an_atomic",
    "missing_barrier_over_global_memory",
    "reduction_read_by_every_thread",
    "shared_memory_read_before_written",
]


def run(kernel, *, planted):
    out = cupy.empty(64, np.int32)
    launch("planted.cu", kernel, out, np.int32(planted))
    return out.get().tolist()


@pytest.fixture(params=range(3), autouse=True)
def _seed(request, monkeypatch):
    monkeypatch.setenv("CUDA_EMULATOR_SEED", str(request.param))


@pytest.mark.parametrize("kernel", FAULTS)
def test_a_planted_bug_raises_and_its_twin_passes(kernel):
    with faults(f"{kernel}, block 0.*{FAULTS[kernel]}"):
        run(kernel, planted=True)
    assert run(kernel, planted=False) == EXPECTED


@pytest.mark.parametrize("kernel", WRONG_ANSWERS)
def test_a_planted_bug_spoils_the_answer_and_its_twin_passes(kernel):
    assert run(kernel, planted=False) == EXPECTED
    assert run(kernel, planted=True) != EXPECTED


def test_a_race_quotes_both_lines():
    with faults("race") as caught:
        run("missing_barrier", planted=True)
    assert "`values[t] = t;`" in str(caught.value)
    assert "`out[t] = values[mirror];`" in str(caught.value)
