"""Graphs, torch's streams, forks and the results that are made only when read."""

import copy
import dataclasses
import pickle
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import boxsieve
from boxsieve import Detections, InvalidInput, Postprocessor
from tests import reference
from tests.compare import FIELDS, assert_identical, assert_same_image
from tests.devices import EMULATED, subprocess_env
from tests.library.test_cuda_costs import HEAD, frames

SIZES = [(90, 70), (480, 640)]
CALL_NEEDS_A_NEWER_DRIVER = 36


@pytest.fixture
def graphs(cupy):
    """An empty list for `capturing`."""
    with capturing(stream := cupy.cuda.Stream(non_blocking=True), empty := []):
        pass
    try:
        empty[0].launch(stream)
    except cupy.cuda.runtime.CUDARuntimeError as error:
        if error.status != CALL_NEEDS_A_NEWER_DRIVER:
            raise
        pytest.skip("this driver launches no graphs")
    return []


@contextmanager
def capturing(stream, graphs):
    stream.begin_capture()
    try:
        yield
    finally:
        graphs.append(stream.end_capture())


@pytest.mark.parametrize(
    "options", [{"classes": [0, 2]}, {"method": "soft_linear", "max_detections": 5}], ids=str
)
def test_a_captured_postprocessor_replays_on_new_contents(cupy, graphs, options):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        output = cupy.asarray(frames())
        postprocessor = Postprocessor(output, HEAD, **options)
        postprocessor(output, SIZES)
        with capturing(stream, graphs):
            found = postprocessor(output, SIZES)
        for seed in (1, 2):
            output.set(frames(seed=seed))
            for sizes, call in [
                (SIZES, graphs[0].launch),
                (SIZES[::-1], lambda: postprocessor(output, SIZES[::-1])),
            ]:
                boxsieve.postprocess(output, HEAD, max_detections=None)  # Stirs the pool.
                call()
                assert_identical(
                    found, boxsieve.postprocess(frames(seed=seed), HEAD, image_sizes=sizes, **options)
                )


def test_every_other_call_refuses_capture_and_leaves_it_whole(cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        output = cupy.asarray(frames())
        found = boxsieve.postprocess(output, HEAD)
        calls = [
            lambda: boxsieve.postprocess(output, HEAD),
            lambda: boxsieve.postprocess(frames(), HEAD, device="cuda"),
            lambda: boxsieve.ops.nms(output[0, :4].T, output[0, 4], 0.5),
            lambda: boxsieve.merge([found]),
            lambda: Postprocessor(output, HEAD),
        ]
        with capturing(stream, []):
            for call in calls:
                with pytest.raises(InvalidInput, match=r"build a boxsieve\.Postprocessor before the capture"):
                    call()
        assert_identical(boxsieve.postprocess(output, HEAD), found)


def produced_on_torchs_stream(cupy, torch, array):
    """A tensor whose contents are right only in the order of torch's current stream."""
    source, target = (torch.from_dlpack(cupy.asarray(each)) for each in (array, np.zeros_like(array)))
    cupy.cuda.runtime.deviceSynchronize()
    target.copy_(source)
    return target, source


@pytest.mark.parametrize("prepared", [False, True])
def test_a_torch_tensor_is_read_in_the_order_of_torchs_stream(cupy, torch, prepared):
    with torch.cuda.stream(side := torch.cuda.Stream()):
        tensor, _source = produced_on_torchs_stream(cupy, torch, frames())
        other = torch.from_dlpack(cupy.zeros(tensor.shape, "f4"))
        call = Postprocessor(other, HEAD) if prepared else lambda each: boxsieve.postprocess(each, HEAD)
        found = call(tensor)
        tensor.copy_(other)  # The next forward pass.
        assert cupy.cuda.get_current_stream().ptr == 0
        assert_identical(found, reference.postprocess(frames(), HEAD))  # Read on CuPy's stream.
    side.synchronize()


def test_a_torch_tensor_is_not_waited_for(counting, cupy, torch):
    with torch.cuda.stream(side := torch.cuda.Stream()):
        tensor, _source = produced_on_torchs_stream(cupy, torch, frames())
        postprocessor = Postprocessor(tensor, HEAD)
        with counting() as spent:
            results = [boxsieve.postprocess(tensor, HEAD), postprocessor(tensor)]
        assert spent.synchronizations == 0
        side.synchronize()
        with cupy.cuda.Stream(non_blocking=True):  # Waits for nothing, so the work was on torch's stream.
            for found in results:
                assert_identical(found, reference.postprocess(frames(), HEAD))


def test_capture_on_torchs_stream(cupy, torch, graphs):
    from boxsieve.running.cuda.streams import torch_stream

    with torch.cuda.stream(torch.cuda.Stream()):
        tensor, _source = produced_on_torchs_stream(cupy, torch, frames(seed=1))
        postprocessor = Postprocessor(tensor, HEAD)
        fresh, _source = produced_on_torchs_stream(cupy, torch, frames())
        with capturing(torch_stream(0), graphs):
            with pytest.raises(InvalidInput, match="Postprocessor"):
                boxsieve.postprocess(tensor, HEAD)
            found = postprocessor(tensor)
        tensor.copy_(fresh)
        graphs[0].launch(torch_stream(0))
        torch_stream(0).synchronize()
    assert_identical(found, reference.postprocess(frames(), HEAD))


def test_a_capture_on_cupys_stream_refuses_a_tensor_on_torchs(cupy, torch):
    tensor = torch.from_dlpack(cupy.asarray(frames()))
    postprocessor = Postprocessor(tensor, HEAD)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with capturing(stream, []), pytest.raises(InvalidInput, match=r"torch\.cuda\.graph"):
            postprocessor(tensor)
        assert_identical(postprocessor(tensor), reference.postprocess(frames(), HEAD))


@pytest.fixture
def two_gpus(cupy, monkeypatch):
    from boxsieve.running.cuda.device import device_count

    monkeypatch.setenv("CUDA_EMULATOR_DEVICES", "2")
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("this machine has one GPU")
    device_count.cache_clear()
    yield
    device_count.cache_clear()


def test_a_tensor_need_not_be_on_torchs_current_gpu(cupy, torch, two_gpus):
    boxes, scores = np.float32([[0, 0, 9, 9], [0, 0, 9, 8], [20, 0, 29, 9]]), np.float32([0.7, 0.9, 0.8])
    with cupy.cuda.Device(1):
        tensors = [torch.from_dlpack(cupy.asarray(each)) for each in (boxes, scores)]
    kept = boxsieve.ops.nms(*tensors, 0.5)
    assert (kept.get_device(), cupy.cuda.runtime.getDevice()) == (1, 0)
    assert kept.tolist() == [1, 2]


@pytest.mark.parametrize(
    "read",
    [
        lambda found: Detections(**vars(found)),
        dataclasses.replace,
        copy.copy,
        pytest.param(
            lambda found: pickle.loads(pickle.dumps(found)),
            marks=pytest.mark.skipif(EMULATED, reason="the emulator's arrays cannot be pickled"),
        ),
    ],
)
def test_results_on_the_device_are_plain_detections_however_they_are_first_read(cupy, read):
    found = boxsieve.postprocess(cupy.asarray(frames()), HEAD)
    boxes, again = found.boxes, read(found)
    assert found.boxes is boxes
    assert type(found) is type(again) is Detections
    assert set(vars(found)) <= set(FIELDS)
    assert_identical(again, reference.postprocess(frames(), HEAD))


def test_iterating_a_batch_waits_once(counting, cupy):
    found = boxsieve.postprocess(cupy.asarray(frames(5, 40)), HEAD, max_detections=9)
    with counting() as spent:
        images = list(found)
    assert spent.synchronizations == 1
    for pair in zip(images, reference.postprocess(frames(5, 40), HEAD, max_detections=9), strict=True):
        assert_same_image(*pair)


FORKING = """
import os, threading, cupy, numpy, boxsieve
rows = numpy.array([[[0, 0, 1, 1, 0.9, 0]]], "f4")
on_host = lambda: boxsieve.postprocess(rows, "rows", device="cuda")

def in_a_child(*calls):
    if pid := os.fork():
        assert os.waitpid(pid, 0)[1] == 0
        return
    for call in calls:
        try:
            print(call().counts.tolist(), flush=True)
        except boxsieve.DeviceUnavailable as error:
            print("fork" in str(error) and "spawn" in str(error), flush=True)
    os._exit(0)

import boxsieve.running.cuda.backend
in_a_child(on_host)
resident = cupy.asarray(rows)
postprocessor, ready = boxsieve.Postprocessor(resident, "rows"), threading.Event()
threading.Thread(target=lambda: (on_host(), ready.set(), threading.Event().wait()), daemon=True).start()
ready.wait()
on_cpu = lambda: boxsieve.postprocess(rows, "rows")
in_a_child(on_host, lambda: boxsieve.postprocess(resident, "rows"), lambda: postprocessor(resident), on_cpu)
print(on_host().counts.tolist())
"""


def test_a_fork_works_before_cuda_is_used_and_is_refused_with_the_cure_after():
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING]
    ran = subprocess.run(command, env=subprocess_env(), capture_output=True, text=True, timeout=200)
    assert (ran.stdout.split(), ran.stderr) == (["[1]", "True", "True", "True", "[1]", "[1]"], "")
