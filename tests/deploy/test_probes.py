"""Liveness and readiness over HTTP, the image's check of them, and what nginx says without a replica."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.error import HTTPError

import grpc
import pytest

from boxsieve_protos.v1.postprocess_pb2_grpc import PostprocessServiceStub
from boxsieve_server import counters
from tests.certificates import write_secrets
from tests.server.messages import refusal, request
from tests.servers import GATED, running_server
from tests.soak.processes import NGINX, running_nginx

CHECK = Path(__file__).resolve().parents[2] / "deploy" / "health-check.sh"
PREFACE, SETTINGS, HEADERS, STATUS_200 = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 4, 1, b"\x88"


def test_a_draining_server_is_live_but_not_ready():
    with (
        running_server("--metrics-port", 0, program=GATED) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        assert [server.http(path).status for path in ("/livez", "/readyz")] == [200, 200]
        held = PostprocessServiceStub(channel).Postprocess.future(request())
        server.wait_for_log("holding")
        server.process.terminate()
        server.wait_for_log("shutting down")
        assert server.http("/livez").status == 200
        with pytest.raises(HTTPError, match="503"):
            server.http("/readyz")
        server.process.stdin.close()
        assert held.result().detections.counts


def test_a_stalled_event_loop_is_not_live():
    numbers = counters.SharedCounters()
    numbers.beat()
    assert numbers.is_live()
    numbers.heartbeats[0] -= 31
    assert not numbers.is_live()


def test_the_images_check_needs_no_credentials_and_takes_no_proxy(tmp_path):
    variables = write_secrets(tmp_path)
    with running_server("--health-port", 0, env=variables) as server:
        env = variables | {
            "BOXSIEVE_PORT": str(server.port),
            "BOXSIEVE_HEALTH_PORT": server.wait_for_log(r"health on port (\d+)")[1],
            "http_proxy": f"http://{server.address}",
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
        }
        assert subprocess.run(["sh", CHECK], env=env).returncode == 0
    assert subprocess.run(["sh", CHECK], env=env, capture_output=True).returncode == 1


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_nginx_without_a_replica_answers_as_grpc_requires():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with running_nginx([SimpleNamespace(port=closed.getsockname()[1])] * 3) as address:
            with grpc.insecure_channel(address) as channel:
                status = refusal(PostprocessServiceStub(channel).Postprocess, request())
            assert status == "UNAVAILABLE: nginx lost the replica, or found none"
            # Python's client would accept any HTTP status, so the first header is read from the wire.
            with socket.create_connection(address.split(":")) as wire, wire.makefile("rb") as frames:
                post_to_root = b"\x83\x86\x84\x01\x01a"
                wire.sendall(PREFACE + frame(SETTINGS, 0, 0, b"") + frame(HEADERS, 5, 1, post_to_root))
                while (head := frames.read(9))[3] != HEADERS:
                    frames.read(int.from_bytes(head[:3]))
                assert frames.read(1) == STATUS_200


def frame(kind, flags, stream, payload):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload
