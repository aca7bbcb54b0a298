"""The emulator refuses launches that CuPy would pass on unchecked, and runs threads in a seeded order."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cupy
import numpy as np
import pytest

from tests.cuda.launching import emulator_only, faults, launch, module
from tests.devices import subprocess_env

cuda_emulator = pytest.importorskip("cuda_emulator", reason=emulator_only.kwargs["reason"])

VALUES = np.arange(64, dtype=np.float32)
SCALING = np.dtype([("in", "u8"), ("factor", "f4"), ("offset", "i4")], align=True)


def scale(source, factor, **shape):
    out = cupy.empty(64, np.float32)
    launch("language.cu", "scale", source, factor, out, **shape)
    return out.get()


def scale_by_struct(job, **shape):
    out = cupy.empty(64, np.float32)
    launch("language.cu", "scale_by_struct", job, out, **shape)
    return out.get()


@pytest.mark.parametrize("factor", [0.5, np.float64(0.5), np.float16(0.5), np.int32(2), 2])
def test_only_a_float32_fills_a_float_parameter(factor):
    with pytest.raises(cuda_emulator.LaunchRefused, match="scale: argument 1 must be a 4-byte float"):
        scale(cupy.asarray(VALUES), factor)
    assert (scale(cupy.asarray(VALUES), np.float32(0.5)) == VALUES / 2).all()


def test_a_python_int_does_not_fill_an_int_parameter():
    with pytest.raises(cuda_emulator.LaunchRefused, match="must be a 4-byte integer, got int64"):
        launch("planted.cu", "missing_barrier", cupy.empty(64, np.int32), 0)


def test_the_argument_count_must_match():
    with pytest.raises(cuda_emulator.LaunchRefused, match="takes 3 arguments, got 2"):
        launch("language.cu", "scale", cupy.asarray(VALUES), np.float32(1))


def test_a_pointer_is_an_array_a_memory_pointer_or_an_address():
    source = cupy.asarray(VALUES)
    for pointer in (source, source.data, np.uint64(source.data.ptr)):
        assert (scale(pointer, np.float32(2)) == VALUES * 2).all()


def test_host_pointers_are_refused():
    with pytest.raises(cuda_emulator.LaunchRefused, match="argument 0 is not device memory"):
        scale(np.uint64(VALUES.ctypes.data), np.float32(1))
    with pytest.raises(cuda_emulator.LaunchRefused, match="argument 0 must be a 8-byte pointer"):
        scale(VALUES[:1], np.float32(1))
    with pytest.raises(TypeError):
        scale(VALUES, np.float32(1))


def test_a_host_pointer_inside_a_struct_faults():
    source = cupy.asarray(VALUES)
    with faults("is not device memory"):
        scale_by_struct(np.array([(VALUES.ctypes.data, 2, 1)], SCALING))
    assert (scale_by_struct(np.array([(source.data.ptr, 2, 1)], SCALING)) == VALUES * 2 + 1).all()


def test_a_struct_must_have_the_kernels_size():
    with pytest.raises(cuda_emulator.LaunchRefused, match=r"16-byte struct.*\(12 bytes\)"):
        scale_by_struct(np.zeros(1, "u8,f4"))


def test_arguments_are_copied_at_the_launch():
    source, out = cupy.asarray(VALUES), cupy.empty(64, np.float32)
    job = np.array([(source.data.ptr, 2, 0)], SCALING)
    launch("language.cu", "scale_by_struct", job, out)
    job["factor"] = 3
    assert (out.get() == VALUES * 2).all()


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"threads": 65}, "block must be from 1 to 64, got 65"),
        ({"threads": 0}, "block must be from 1"),
        ({"blocks": 0}, "grid must be from 1"),
    ],
)
def test_launch_shapes_are_checked(shape, message):
    with pytest.raises(cuda_emulator.LaunchRefused, match=message):
        scale_by_struct(np.zeros(1, SCALING), **shape)


def test_an_unknown_kernel_and_bad_source_raise_cupys_errors():
    with pytest.raises(cupy.cuda.driver.CUDADriverError):
        module("language.cu").get_function("absent")
    with pytest.raises(cupy.cuda.compiler.CompileException, match="uint32_t"):
        cupy.RawModule(code="__global__ void kernel(uint32_t* out) {}").compile()


def test_the_seed_fixes_the_order_of_blocks_and_threads(monkeypatch):
    def tickets(seed):
        monkeypatch.setenv("CUDA_EMULATOR_SEED", str(seed))
        out = cupy.empty((12, 64), np.int32)
        launch("language.cu", "take_tickets", cupy.zeros(1, np.int32), out, blocks=12)
        return out.get()

    first, again, other = tickets(1), tickets(1), tickets(2)
    assert sorted(first.ravel()) == list(range(12 * 64))
    assert (first == again).all()
    assert (first // 64 != other // 64).any()
    assert (first % 64 != other % 64).any()


def test_python_threads_launch_side_by_side():
    def scans_correctly(seed):
        values = np.random.default_rng(seed).integers(0, 256, 1024, dtype=np.int32)
        with cupy.cuda.Stream(non_blocking=seed % 2):
            given, scratch = cupy.asarray(values), cupy.empty(1026, np.int32)
            launch("language.cu", "block_primitives", given, scratch, scratch[1024:], threads=1024)
            return (scratch.get()[:1024] == values.cumsum() - values).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(scans_correctly, range(64)))


def test_processes_share_one_cold_cache(tmp_path):
    script = """
import cupy
out = cupy.empty(1, "i")
code = 'extern "C" __global__ void answer(int* out) { *out = ANSWER; }'
cupy.RawModule(code=code, options=(f"-DANSWER={input()}",)).get_function("answer")((1,), (1,), (out,))
print(int(out[0]))
"""
    env = subprocess_env(CUDA_EMULATOR_CACHE_DIR=str(tmp_path))

    def answer(text):
        return subprocess.check_output([sys.executable, "-c", script], input=text, env=env, text=True).strip()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(answer, ["7", "7", "8"])) == ["7", "7", "8"]
    assert len(list(tmp_path.glob("*.so"))) == 3  # The runtime, and a module for each answer.
