"""The emulator's memory, devices, counters and sticky errors."""

import subprocess
import sys

import cupy
import numpy as np
import pytest
from cupy.cuda import runtime

from tests.cuda.launching import emulator_only, faults, launch
from tests.devices import subprocess_env

cuda_emulator = pytest.importorskip("cuda_emulator", reason=emulator_only.kwargs["reason"])


def test_fresh_memory_is_poisoned():
    for _ in range(2):
        array = cupy.empty(1000, np.float32)
        assert (array.get() > 1e30).all()
        array.fill(0)
        array.get()
        del array


def test_counters_count_launches_waits_bytes_and_modules():
    code = 'extern "C" __global__ void counted(int* out) { out[threadIdx.x] = 1; }'
    with cuda_emulator.counting() as counted:
        array = cupy.asarray(np.zeros(8, np.int32))
        for _ in range(2):
            cupy.RawModule(code=code).get_function("counted")((1,), (8,), (array,))
        array[:3].get()
    assert vars(counted) == {
        "launches": 2,
        "synchronizations": 1,
        "bytes_to_device": 32,
        "bytes_to_host": 12,
        "allocations": 1,
        "modules_compiled": 1,
    }


@pytest.mark.parametrize("variable", ["CUDA_EMULATOR_MEMORY_BYTES", "CUPY_GPU_MEMORY_LIMIT"])
def test_memory_runs_out_at_the_limit_and_comes_back(monkeypatch, variable):
    monkeypatch.setenv("CUDA_EMULATOR_DEVICES", "8")
    monkeypatch.setenv(variable, "1000")
    pool = cupy.get_default_memory_pool()
    with cupy.cuda.Device(7):  # No other test holds memory there.
        held = cupy.cuda.alloc(600)
        with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
            cupy.cuda.alloc(600)
        del held
        cupy.cuda.alloc(600)
        assert (pool.used_bytes(), pool.total_bytes()) == (0, 600)
        pool.free_all_blocks()
        assert pool.total_bytes() == 0


def test_the_device_count_is_a_setting(monkeypatch):
    monkeypatch.setenv("CUDA_EMULATOR_DEVICES", "2")
    assert runtime.getDeviceCount() == 2
    with pytest.raises(runtime.CUDARuntimeError, match="cudaErrorInvalidDevice"):
        cupy.cuda.Device(2).use()
    monkeypatch.setenv("CUDA_EMULATOR_DEVICES", "0")
    with pytest.raises(runtime.CUDARuntimeError, match="cudaErrorNoDevice"):
        runtime.getDeviceCount()


def test_memory_and_streams_belong_to_one_device(monkeypatch):
    monkeypatch.setenv("CUDA_EMULATOR_DEVICES", "2")
    array, stream = cupy.empty(64, np.int32), cupy.cuda.Stream()
    with cupy.cuda.Device(1):
        launch("planted.cu", "missing_barrier", array, np.int32(0))
        with faults("on device 0, the kernel on device 1"):
            runtime.deviceSynchronize()
        with pytest.raises(runtime.CUDARuntimeError, match="cudaErrorInvalidResourceHandle"):
            runtime.memsetAsync(array.data.ptr, 0, 4, stream.ptr)
    assert runtime.getDevice() == 0


@pytest.mark.parametrize("by_cupy", [False, True])
def test_a_misaligned_array_fails_every_later_call_until_cleared(by_cupy):
    array = cupy.zeros(65, np.int32)
    misaligned = cupy.ndarray(64, np.int32, array.data + 1)
    calls = [
        array.get,
        lambda: cupy.empty(1),
        lambda: launch("planted.cu", "missing_barrier", array, np.int32(0)),
        cupy.cuda.Stream.null.synchronize,
    ]
    if by_cupy:
        misaligned[::2] = 1
    else:
        launch("planted.cu", "missing_barrier", misaligned, np.int32(0))
    for call in (runtime.deviceSynchronize, *calls):
        with pytest.raises((runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError)) as caught:
            call()
        assert caught.value.status == 716
    cuda_emulator.clear_sticky_error()
    assert not array.get().any()


def test_threads_that_make_the_first_call_to_nvrtc_together_fail():
    script = """
import cupy, concurrent.futures
with concurrent.futures.ThreadPoolExecutor(2) as pool:
    list(pool.map(lambda _: cupy.cuda.nvrtc.getVersion(), range(2)))
"""
    child = subprocess.run(
        [sys.executable, "-c", script], env=subprocess_env(), capture_output=True, text=True
    )
    assert "failed to open libnvrtc-builtins" in child.stderr


def test_a_file_injects_a_sticky_error_into_another_process(tmp_path):
    script = "import cupy; a = cupy.zeros(1); print(a.get(), flush=True); input(); a.get()"
    trigger = tmp_path / "fault"
    env = subprocess_env(CUDA_EMULATOR_FAULT_FILE=str(trigger))
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], env=env, text=True, **pipes) as child:
        assert child.stdout.readline() == "[0.]\n"
        trigger.touch()
        assert "cudaErrorIllegalAddress" in child.communicate("\n")[1]


def test_ipc_shares_an_allocation_with_another_process():
    script = """
import sys, cupy
from cupy.cuda import MemoryPointer, UnownedMemory, runtime
base = runtime.ipcOpenMemHandle(bytes.fromhex(sys.argv[1]))
array = cupy.ndarray(4, "i", MemoryPointer(UnownedMemory(base, 16, None), 0))
print(array.get().tolist())
array[:2] = 9
runtime.deviceSynchronize()
runtime.ipcCloseMemHandle(base)
array.get()
"""
    array = cupy.ndarray(4, np.int32, cupy.cuda.MemoryPointer(cupy.cuda.Memory(16), 0))
    array.set(np.arange(4, dtype=np.int32))
    runtime.deviceSynchronize()
    command = [sys.executable, "-c", script, runtime.ipcGetMemHandle(array.data.ptr).hex()]
    child = subprocess.run(command, env=subprocess_env(), capture_output=True, text=True)
    assert child.stdout == "[0, 1, 2, 3]\n"
    assert "freed or out of bounds" in child.stderr
    assert array.get().tolist() == [9, 9, 2, 3]


def test_ipc_refuses_its_own_process_and_unknown_handles():
    array = cupy.empty(4)
    with pytest.raises(runtime.CUDARuntimeError, match="invalid device context"):
        runtime.ipcOpenMemHandle(runtime.ipcGetMemHandle(array.data.ptr))
    with pytest.raises(runtime.CUDARuntimeError, match="cudaErrorInvalidValue"):
        runtime.ipcOpenMemHandle(bytes(64))
    with pytest.raises(IndexError):
        runtime.ipcOpenMemHandle(bytes(10))


def test_a_pool_array_starts_inside_its_allocation():
    from cuda.bindings import driver

    array = cupy.empty(100, np.uint8)
    status, start, size = driver.cuMemGetAddressRange(array.data.ptr + 99)
    assert (int(status), start + size) == (0, array.data.ptr + 100)
    assert start < array.data.ptr
    assert int(driver.cuMemGetAddressRange(np.empty(100).ctypes.data)[0]) != 0
