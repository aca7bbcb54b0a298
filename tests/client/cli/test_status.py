from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from boxsieve_protos.rpc import SERVICE


def test_health_passes_on_a_ready_server(cli, address):
    result = cli("health --server", address)
    assert (result.status, result.out) == (0, "SERVING\n")


def test_health_fails_on_a_server_that_is_not_serving(cli):
    server, servicer = grpc.server(ThreadPoolExecutor(1)), health.HealthServicer()
    servicer.set(SERVICE, health_pb2.HealthCheckResponse.NOT_SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    result = cli(f"health --server 127.0.0.1:{port}")
    server.stop(0).wait()
    assert (result.status, result.out) == (1, "NOT_SERVING\n")


@pytest.mark.parametrize("command", ["health", "info", "load"])
def test_no_server_is_one_line(cli, dead_address, command):
    assert f"no answer from {dead_address}" in cli(command, "--server", dead_address).refusal(1)


def test_info(cli, address):
    info = cli("info --json --server", address).json()
    assert (list(info["devices"]), info["shared_memory"]) == (["cpu"], True)
    assert info["models"]["yolo"]["head"]["input_size"] == [640, 640]
    model = "yolo: layout=yolov8 input_size=(640, 640) score_threshold=0.8 max_detections=7"
    assert model in cli("info --server", address).out


@pytest.mark.parametrize("command", ["", "run", "load", "health", "info"])
def test_help(cli, command):
    result = cli(command, "--help")
    assert (result.status, "Usage" in result.out) == (0, True)
