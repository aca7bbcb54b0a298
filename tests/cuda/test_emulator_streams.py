"""Stream work runs as late as CUDA allows, so host code that fails to wait sees wrong data."""

from contextlib import nullcontext

import cupy
import numpy as np
import pytest
from cupy.cuda import runtime

from tests.cuda.launching import emulator_only, faults, launch

pytestmark = emulator_only

VALUES = np.arange(64, dtype=np.float32)


@pytest.fixture
def stream():
    return cupy.cuda.Stream(non_blocking=True)


def pinned_floats():
    return np.frombuffer(cupy.cuda.alloc_pinned_memory(VALUES.nbytes), np.float32, VALUES.size)


def upload(device, host, stream):
    runtime.memcpyAsync(
        device.data.ptr, host.ctypes.data, host.nbytes, runtime.memcpyHostToDevice, stream.ptr
    )


def download(host, device, stream):
    runtime.memcpyAsync(
        host.ctypes.data, device.data.ptr, host.nbytes, runtime.memcpyDeviceToHost, stream.ptr
    )


def doubled_on(stream):
    with stream:
        out = cupy.empty(64, np.float32)
        launch("language.cu", "scale", cupy.asarray(VALUES), np.float32(2), out)
    return out


def test_a_read_before_synchronizing_sees_no_result(stream):
    host, device = pinned_floats(), doubled_on(stream)
    download(host, device, stream)
    assert not (host == VALUES * 2).any()
    stream.synchronize()
    assert (host == VALUES * 2).all()


def test_a_copy_to_pageable_memory_waits(stream):
    host, device = np.empty(64, np.float32), doubled_on(stream)
    download(host, device, stream)
    assert (host == VALUES * 2).all()


@pytest.mark.parametrize(("pinned", "waits", "survives"), [(1, 0, False), (1, 1, True), (0, 0, True)])
def test_reusing_pinned_staging_early_faults(stream, pinned, waits, survives):
    staging, device = pinned_floats() if pinned else VALUES.copy(), cupy.empty(64, np.float32)
    staging[:] = VALUES
    upload(device, staging, stream)
    if waits:
        stream.record().synchronize()
    staging[:] = -1
    with nullcontext() if survives else faults("the host changed pinned memory"):
        assert (device.get(stream) == VALUES).all()


def test_a_non_blocking_stream_is_ordered_only_by_events(stream):
    out = doubled_on(stream)
    assert not (out.get() == VALUES * 2).any()
    cupy.cuda.get_current_stream().wait_event(stream.record())
    assert (out.get() == VALUES * 2).all()


def test_a_blocking_stream_and_the_default_stream_wait_for_each_other():
    blocking = cupy.cuda.Stream()
    assert (doubled_on(blocking).get() == VALUES * 2).all()
    assert (doubled_on(cupy.cuda.Stream.null).get(blocking) == VALUES * 2).all()


def test_an_event_covers_only_the_work_before_it(stream):
    early = doubled_on(stream)
    event = stream.record()
    late = doubled_on(stream)
    event.synchronize()
    assert (early.get() == VALUES * 2).all()
    assert not (late.get() == VALUES * 2).any()


@pytest.mark.parametrize("waits", [False, True])
def test_a_later_write_overtakes_another_streams_read_unless_it_waits(stream, waits):
    source = cupy.asarray(VALUES)
    runtime.deviceSynchronize()
    with stream:
        copy = source.copy()
    if waits:
        cupy.cuda.get_current_stream().wait_event(stream.record())
    source.fill(-1)
    assert (copy.get(stream) == VALUES).all() == waits


@pytest.mark.parametrize("waits", [False, True])
def test_pool_memory_reused_while_another_stream_needs_it_faults(stream, waits):
    source, out = cupy.asarray(VALUES), cupy.empty(64, np.float32)
    runtime.deviceSynchronize()
    with stream:
        launch("language.cu", "scale", source, np.float32(2), out)
    del source
    if waits:
        cupy.cuda.get_current_stream().wait_event(stream.record())
    cupy.zeros(64, np.float32)
    with nullcontext() if waits else faults("freed memory"):
        assert (out.get(stream) == VALUES * 2).all()


def test_pooled_pinned_memory_dropped_before_its_copy_faults(stream):
    device = cupy.empty(64, np.float32)
    upload(device, pinned_floats(), stream)
    with faults("freed"):
        stream.synchronize()


def test_dlpack_orders_the_consumer_after_the_producers_current_stream(stream):
    class ForeignTensor:
        def __dlpack_device__(self):
            return produced.__dlpack_device__()

        def __dlpack__(self, **request):
            with cupy.cuda.Stream.null:
                return produced.__dlpack__(**request)

    produced = doubled_on(cupy.cuda.Stream.null)[::2]
    with stream:
        imported = cupy.from_dlpack(ForeignTensor())
        assert (imported.data.ptr, imported.strides) == (produced.data.ptr, (8,))
        assert (imported.get() == VALUES[::2] * 2).all()


def test_copies_and_fills_check_their_bounds_and_direction(stream):
    device = cupy.empty(63, np.float32)
    wrong_calls = [
        lambda: upload(device, VALUES, stream),
        lambda: runtime.memsetAsync(device.data.ptr, 0, device.nbytes + 1, stream.ptr),
        lambda: runtime.memsetAsync(VALUES.ctypes.data, 0, 4, stream.ptr),
        lambda: runtime.memcpyAsync(device.data.ptr, VALUES.ctypes.data, 4, runtime.memcpyDeviceToHost, 0),
    ]
    for call in wrong_calls:
        with pytest.raises(runtime.CUDARuntimeError, match="cudaErrorInvalidValue"):
            call()
    runtime.memsetAsync(device.data.ptr, 0, device.nbytes, stream.ptr)
    assert not device.get(stream).any()
