"""`--device auto`."""

import asyncio
import re
from types import SimpleNamespace

import numpy as np
import pytest

import boxsieve
from boxsieve import DeviceUnavailable, Head, Options, engine
from boxsieve_client import Client
from boxsieve_server.config import devices, routing
from boxsieve_server.config.settings import Settings
from boxsieve_server.scheduling.batcher import Batcher
from boxsieve_server.scheduling.computations import Postprocessing
from tests.compare import assert_identical
from tests.frames import random_rows, random_yolov8
from tests.server.test_batcher import stand_in
from tests.servers import running_server

SIZES = [size.name for size in routing._SIZES]
TWO_SIZES = """
from boxsieve_server import cli
from boxsieve_server.config import routing
routing._SIZES = routing._SIZES[:1] + (routing._SIZES[-1]._replace(make_example=lambda: routing._scene(50)),)
cli.main()
"""


@pytest.mark.parametrize("faster_on_gpu", SIZES)
def test_each_size_goes_to_the_faster_and_input_on_a_gpu_stays(monkeypatch, faster_on_gpu):
    times = iter([time for size in SIZES for time in (2, 1 if size == faster_on_gpu else 3)])
    monkeypatch.setattr(routing, "_least_seconds", lambda _: next(times))
    router = routing.Router(["cuda:0"])
    monkeypatch.setattr(engine, "run", lambda calls, backend, control: [backend.name] * len(calls))

    def job(tensor, layout):
        options = Options(max_detections=None if layout == "rows" else 300, score_threshold=0)
        return Postprocessing({"": tensor}, lambda device, *_: device.encode(), Head(layout), options)

    jobs = {
        "small frames": job(random_yolov8(1, 100), "yolov8"),
        "frames": job(random_yolov8(1, 8400), "yolov8"),
        "batches": job(np.zeros((20, 84, 8400), np.float32), "yolov8"),
        "scenes": job(random_rows(1, 7000), "rows"),
        "large scenes": job(random_rows(1, 30_000), "rows"),
    }
    resident = job(random_rows(), "rows")
    resident.device = "cuda:1"

    async def scenario():
        batcher = Batcher([stand_in(name) for name in ("cuda:0", "cuda:1", "cpu")], Settings(), None)
        batcher.router = router
        try:
            assert await batcher.submit(resident, None) == b"cuda:1"
            return {
                size: batcher.answer_inline(it) or await batcher.submit(it, None) for size, it in jobs.items()
            }
        finally:
            batcher.stop()

    assert asyncio.run(scenario()) == dict.fromkeys(SIZES, b"cpu") | {faster_on_gpu: b"cuda:0"}


def test_the_examples_are_valid_calls():
    assert all(size.make_example()(device="cpu").counts.min() > 50 for size in routing._SIZES)


def test_a_refused_gpu_is_left_out_by_auto_alone(monkeypatch):
    def backend_for(name):
        if name == "cuda:0":
            raise DeviceUnavailable("cuda:0 is too old")
        return SimpleNamespace(name=name, description="any")

    monkeypatch.setattr(devices, "backend_for", backend_for)
    for gpus, usable in ((["cuda:0"], ["cpu"]), (["cuda:0", "cuda:1"], ["cuda:1", "cpu"])):
        monkeypatch.setattr(devices, "_gpu_names", lambda _, gpus=gpus: gpus)
        backends, description = devices.choose_backends("auto")
        assert [backend.name for backend in backends] == usable
        assert description.endswith("because cuda:0 is too old")
        with pytest.raises(DeviceUnavailable):
            devices.choose_backends("cuda")


def test_the_log_and_the_metrics_say_how_cuda_and_the_cpu_compared():
    with running_server("--metrics-port", 0, device="auto", program=["-c", TWO_SIZES]) as server:
        with Client(server.address) as client:
            assert_identical(
                client.postprocess(random_rows(), "rows"), boxsieve.postprocess(random_rows(), "rows")
            )
        metrics = server.metrics()
    faster = min(("cpu", "cuda:0"), key=lambda name: metrics["example_seconds", name, "small frames"])
    assert re.search(f"small frames go to {faster}.*: an example took", server.log)
    assert [key[1][:3] for key in metrics if key[0] == "batch_size_count"] == [faster[:3]]
