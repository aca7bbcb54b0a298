"""Inputs long enough for each thread of the compaction to take many elements."""

import numpy as np
import pytest

import boxsieve
from tests.compare import assert_same_bits
from tests.devices import EMULATED


def length_for(rounds):
    from boxsieve.running.cuda import tuning

    return rounds * tuning.ACTIVE.busy_threads + 37


@pytest.fixture
def tuned(request):
    if EMULATED:
        request.getfixturevalue("small_tuning")


@pytest.mark.parametrize("rounds", [1, 7, 9, 31, 32, 40])
@pytest.mark.parametrize("skipped", [0, 1, 16])
def test_argwhere_sees_every_bit_of_every_byte(tuned, rounds, skipped):
    import cupy

    random = np.random.default_rng(rounds)
    values = random.choice(np.uint8([0, 0, 0, 1, 2, 64, 127, 128, 255]), length_for(rounds))
    found = boxsieve.ops.argwhere(cupy.asarray(values)[skipped:])
    assert_same_bits(found, np.argwhere(values[skipped:]).astype(np.int32))


@pytest.mark.parametrize(("rounds", "column_count"), [(3, 2), (9, 6), (32, 3), (1, 45)])
def test_valid_rows_of_long_images(tuned, rounds, column_count):
    data = np.random.default_rng(rounds).standard_normal((2, length_for(rounds), column_count), np.float32)
    on_cuda, on_cpu = (boxsieve.ops.get_valid_counts(data, device=device) for device in ("cuda", "cpu"))
    for actual, expected in zip(on_cuda, on_cpu, strict=True):
        assert_same_bits(actual, expected)
