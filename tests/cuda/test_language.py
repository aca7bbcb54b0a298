"""CUDA's intrinsics and CUB's primitives against NumPy. On a real GPU, this checks the emulator's models."""

import cupy
import numpy as np
from numpy.testing import assert_array_equal

from tests.cuda.launching import launch


def run(kernel, values, out_shape, out_dtype, **shape):
    out = cupy.zeros(out_shape, out_dtype)
    launch("language.cu", kernel, cupy.asarray(values), out, **shape)
    return out.get()


def test_warp_collectives_and_voting_barriers():
    values = np.random.default_rng(0).integers(0, 2**64, 64, dtype=np.uint64)
    thread = np.arange(64)
    lane, warp_start = thread % 32, thread // 32 * 32

    def lanes_where(chosen):
        return [sum(1 << k for k in range(32) if chosen(t, warp_start[t] + k)) for t in thread]

    expected = [
        values[warp_start + 5],
        values[thread // 8 * 8 + 3] & 0xFFFFFFFF,
        values[thread ^ 9],
        values[np.where(lane + 3 < 32, thread + 3, thread)],
        values[np.where(thread % 16 >= 2, thread - 2, thread)],
        lanes_where(lambda _, other: values[other] & 1),
        lanes_where(lambda t, other: t % 2 == other % 2),
        lanes_where(lambda t, other: values[t] % 3 == values[other] % 3),
        thread >= 32,
        thread < 32,
        (values & 1).sum(),
        1,
        0,
    ]
    for found, wanted in zip(run("warp_collectives", values, (13, 64), np.uint64), expected, strict=True):
        assert_array_equal(found, np.asarray(wanted, np.uint64))


def test_atomics():
    values = np.random.default_rng(1).integers(-5000, 5000, 192, dtype=np.int32)
    out, wide = cupy.zeros(8, np.int32), cupy.zeros(1, np.uint64)
    launch("language.cu", "atomics", cupy.asarray(values), out, wide, blocks=3)
    any_bits = np.bitwise_or.reduce(values & 0xF0F0)
    assert out.get().tolist() == [values.sum(), values.min(), values.max(), any_bits, 1, 1, 1, 1]
    assert int(wide[0]) == int(values.view(np.uint32).max()) << 32


def test_bit_counts():
    values = np.array([0, 1, 1 << 40, 2**64 - 1], np.uint64)
    assert run("count_bits", values, (4, 6), np.int32, threads=4).tolist() == [
        [0, 0, 64, 0, 0, 32],
        [1, 1, 63, 1, 1, 31],
        [1, 41, 23, 0, 0, 32],
        [64, 1, 0, 32, 1, 0],
    ]


def test_float_rules():
    near_one, tiny = 1 + 2.0**-12, 2.0**-70
    cases = [  # x, y, z; then x * y + z, fminf(x, y), fmaxf(x, y), rintf(x)
        ([near_one, near_one, -1], [2.0**-11, near_one, near_one, 1]),  # Fused, it would keep 2**-24.
        ([tiny, tiny, 0], [0, tiny, tiny, 0]),  # Subnormals are flushed.
        ([2.5, np.nan, 0], [np.nan, 2.5, 2.5, 2]),
        ([np.nan, -3, 0], [np.nan, -3, -3, np.nan]),
        ([0.0, -0.0, 0], [0, -0.0, 0.0, 0]),
        ([-0.0, 0.0, 0], [0, -0.0, 0.0, -0.0]),
    ]
    values = np.array([[*given, 0] for given, _ in cases], np.float32)
    expected = np.array([wanted for _, wanted in cases], np.float32)
    found = run("float_rules", values, values.shape, np.float32, threads=len(cases))
    assert_array_equal(found, expected)
    assert_array_equal(np.signbit(found[-2:]), np.signbit(expected[-2:]))
    assert np.float32(tiny) * np.float32(tiny) > 0, "the host's float mode was not restored"


def test_every_half_widens_exactly():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    found = run("widen_halves", halves, halves.shape, np.float32, blocks=256, threads=256)
    with np.errstate(invalid="ignore"):
        assert_array_equal(found, halves.astype(np.float32))


def test_floats_round_to_the_nearest_half():
    exact = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (exact + np.append(exact[1:], np.float32(65536))) / 2
    values = np.concatenate([exact, ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf)])
    values[:3] = np.inf, 1e30, -0.0
    found = run("narrow_floats", values, values.shape, np.float16, blocks=values.size // 256, threads=256)
    with np.errstate(over="ignore"):
        assert_array_equal(found.view(np.uint16), values.astype(np.float16).view(np.uint16))


def test_block_scan_and_reduce():
    values = np.random.default_rng(2).integers(0, 256, (3, 1024), dtype="i")
    prefixes, totals = cupy.empty((3, 1024), "i"), cupy.empty((3, 2), "i")
    launch("language.cu", "block_primitives", cupy.asarray(values), prefixes, totals, blocks=3, threads=1024)
    assert_array_equal(prefixes.get(), values.cumsum(1) - values)
    assert_array_equal(totals.get(), np.stack([values.sum(1), values.min(1) + 1], axis=1))
