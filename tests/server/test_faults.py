"""A GPU that fails, runs out of memory or has company. Only the emulator can be made to."""

import numpy as np
import pytest
from grpc_health.v1 import health_pb2

import boxsieve
from boxsieve_client import Client
from tests.compare import assert_identical
from tests.devices import EMULATED
from tests.frames import random_rows
from tests.server.messages import open_stream, refusal, request, with_rows
from tests.servers import running_server, shared_server

pytestmark = pytest.mark.skipif(not EMULATED, reason="the faults are injected by the emulator")

COUNTING_SERVER = """
from cuda_emulator.machine import counters
from boxsieve.running.cuda.sources import MODULES
from boxsieve_server.cli import main
main()
print("compiled late:", counters.modules_compiled - 2 * len(MODULES))  # Each GPU loads its own.
"""


def test_running_out_of_device_memory_fails_that_request_alone(connect):
    with running_server(device="cuda", env={"CUDA_EMULATOR_MEMORY_BYTES": str(2**20)}) as server:
        stub, _ = connect(server)
        assert refusal(stub.Postprocess, with_rows(100_000)).startswith(
            "RESOURCE_EXHAUSTED: the server ran out"
        )
        replies = list(stub.PostprocessStream(iter([request(), with_rows(100_000), request()])))
        assert [reply.error.code for reply in replies] == [0, 8, 0]
        assert replies[0].detections == replies[2].detections


def test_a_sticky_error_turns_health_off_and_ends_the_process(connect, tmp_path):
    trigger = tmp_path / "fault"
    with running_server(device="cuda", env={"CUDA_EMULATOR_FAULT_FILE": str(trigger)}) as server:
        stub, health = connect(server)
        watch = health.Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
        stream, send = open_stream(stub)
        trigger.touch()
        send(request())
        assert refusal(next, stream).startswith("UNAVAILABLE: the server's GPU has failed")
        assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
        watch.cancel()
        assert server.wait() == 1
        assert "CRITICAL CUDA cannot be used again in this process: cudaErrorIllegalAddress" in server.log


def test_a_stream_moves_on_from_a_replica_whose_gpu_failed(tmp_path):
    frames = [random_rows(seed=seed) for seed in range(5)]
    with running_server(device="cuda", env={"CUDA_EMULATOR_FAULT_FILE": str(tmp_path / "fault")}) as server:
        (tmp_path / "fault").touch()
        with Client([server.address, shared_server().address]) as client:
            while server.process.poll() is None:
                for frame, found in zip(frames, client.stream(frames, "rows"), strict=True):
                    assert_identical(found, boxsieve.postprocess(frame, "rows"))


def test_several_gpus_share_the_work_and_no_request_compiles():
    settings = {"device": "cuda", "env": {"CUDA_EMULATOR_DEVICES": "2"}, "program": ["-c", COUNTING_SERVER]}
    with running_server("--metrics-port", 0, **settings) as server, Client(server.address) as client:
        for count, dtype in enumerate([np.float32, np.float16, np.float64] * 4):
            rows, options = random_rows(1, 20 + count).astype(dtype), {"iou_threshold": count / 12}
            assert_identical(
                client.postprocess(rows, "rows", **options), boxsieve.postprocess(rows, "rows", **options)
            )
        metrics = server.metrics()
    for device in ("cuda:0", "cuda:1"):
        assert metrics["batch_size_count", device] > 0
        assert metrics["device_memory_bytes", device] > 0
    assert metrics["copy_seconds_count", "device"] == 12
    assert "compiled late: 0\n" in server.log
