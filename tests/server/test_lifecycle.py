"""Starting, overload and shutting down, on servers whose work the tests hold up."""

import mmap
import signal
import subprocess
import sys
from itertools import chain
from pathlib import Path
from queue import SimpleQueue

import grpc
import pytest
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from boxsieve_protos.rpc import REQUEST_BYTES_KEY, SERVICE
from boxsieve_protos.v1 import postprocess_pb2 as pb
from boxsieve_protos.v1.postprocess_pb2_grpc import PostprocessServiceStub
from tests.devices import subprocess_env
from tests.frames import random_rows
from tests.server.messages import open_stream, refusal, request, tensor, with_rows
from tests.server.slow_link import slow_link
from tests.servers import GATED, running_server, shared_server, wait_until


def failed_start(*flags):
    command = [sys.executable, "-m", "boxsieve_server", *flags]
    result = subprocess.run(command, env=subprocess_env(), capture_output=True, text=True, timeout=100)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def test_a_port_in_use_is_refused():
    assert "the port is in use" in failed_start("--port", str(shared_server().port))


def test_a_missing_gpu_is_refused():
    assert "cuda:99" in failed_start("--port", "0", "--device", "cuda:99")


def test_auto_says_what_it_chose_and_why():
    with running_server(device="auto", env={"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": ""}) as server:
        assert server.wait_for_log(r"listening on 127\.0\.0\.1:\d+ with \S+ \(.+\), chosen because \w+")


def test_sigterm_answers_what_was_admitted(connect):
    with running_server(program=GATED) as server:
        stub, health = connect(server)
        idle, _ = open_stream(stub)
        stream, send = open_stream(stub)
        send(request(id="admitted"))
        server.wait_for_log("holding")
        unary = stub.Postprocess.future(request())
        server.wait_for_log("(?s)holding.*holding")

        server.process.terminate()
        server.wait_for_log("shutting down")
        assert (
            health.Check(health_pb2.HealthCheckRequest()).status == health_pb2.HealthCheckResponse.NOT_SERVING
        )
        assert refusal(stub.Postprocess, request()) == "UNAVAILABLE: the server is shutting down"
        assert refusal(next, idle) == "UNAVAILABLE: the server is shutting down"

        server.process.stdin.close()
        assert server.wait() == 0
        assert unary.result().detections.counts
        assert next(stream).id == "admitted"
        assert refusal(next, stream) == "UNAVAILABLE: the server is shutting down"
        assert "Traceback" not in server.log


def test_sigterm_waits_for_a_reply_that_is_taken_slowly():
    keep_all = with_rows(
        100_000, options={"method": "METHOD_NONE", "max_detections": -1, "score_threshold": -1}
    )
    with (
        running_server("--log-requests", "all") as server,
        grpc.insecure_channel(server.address, [("grpc.http2.bdp_probe", 0)]) as channel,
    ):
        unread = channel.unary_stream(f"/{SERVICE}/Postprocess")(keep_all.SerializeToString())
        server.wait_for_log("answered")
        server.process.terminate()
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(3.5)
        assert pb.PostprocessResponse.FromString(next(unread)).detections.counts == [100_000]
        assert server.wait() == 0


@pytest.mark.parametrize("on_stream", [False, True])
def test_a_large_reply_keeps_its_tail_at_shutdown(on_stream):
    keep_all = with_rows(
        400_000, options={"method": "METHOD_NONE", "max_detections": -1, "score_threshold": -1}
    )
    with (
        running_server("--log-requests", "all") as server,
        slow_link(server.port, down=12e6) as address,
        grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)]) as channel,
    ):
        stub = PostprocessServiceStub(channel)
        call = stub.PostprocessStream(iter([keep_all])) if on_stream else stub.Postprocess.future(keep_all)
        server.wait_for_log("answered")
        server.process.terminate()
        assert (next(call) if on_stream else call.result()).detections.counts == [400_000]
        assert server.wait() == 0


def test_a_watcher_hears_of_a_shutdown_after_another_has_left_and_does_not_delay_it(connect):
    statuses = health_pb2.HealthCheckResponse
    with running_server("--shutdown-grace-seconds", 600) as server:
        _, health = connect(server)
        leaving, staying = (health.Watch(health_pb2.HealthCheckRequest()) for _ in range(2))
        assert next(leaving).status == next(staying).status == statuses.SERVING
        leaving.cancel()
        health.Check(health_pb2.HealthCheckRequest())
        server.process.terminate()
        assert [each.status for each in staying] == [statuses.NOT_SERVING]
        assert server.wait() == 0


def test_idle_calls_do_not_delay_a_shutdown():
    outbox = SimpleQueue()
    with (
        running_server("--shutdown-grace-seconds", 600) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        silent = channel.stream_stream("/grpc.health.v1.Health/Check")(iter(outbox.get, None))
        asked = chain([reflection_pb2.ServerReflectionRequest(list_services="")], iter(outbox.get, None))
        idle = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(asked)
        assert next(idle).list_services_response.service
        assert server.stop() == 0
        for call in (silent, idle):
            outbox.put(None)
            assert refusal(next, call) == "UNAVAILABLE: the server is shutting down"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_does_not_wait_for_the_compiler(number, tmp_path):
    command = [sys.executable, "-m", "boxsieve_server", "--port", "0", "--device", "cuda"]
    env = subprocess_env(CUPY_CACHE_DIR=str(tmp_path), CUDA_EMULATOR_CACHE_DIR=str(tmp_path))
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        assert any("warming up" in line for line in process.stderr)
        process.send_signal(number)
        assert [line.split()[-2:] for line in process.stderr] == [["shutting", "down"]]
    assert process.returncode == 0


def test_a_long_request_keeps_no_room_from_a_quick_one(connect):
    long = with_rows(30_000, options={"max_detections": -1})
    with running_server("--max-in-flight-bytes", "16MB", program=GATED) as server:
        stub, _ = connect(server)
        held = stub.Postprocess.future(long)
        server.wait_for_log("holding")
        quick = stub.Postprocess.future(with_rows(30_000))
        server.wait_for_log("(?s)holding.*holding")
        server.process.stdin.close()
        assert (held.code(), quick.code()) == (grpc.StatusCode.OK,) * 2


def test_the_unanswered_frames_of_a_cancelled_stream_are_reported(connect):
    with running_server(program=GATED) as server:
        stream, send = open_stream(connect(server)[0])
        send(request(id="abandoned"))
        server.wait_for_log("holding")
        stream.cancel()
        assert server.wait_for_log('request_id="abandoned".*status="CANCELLED"')


def test_calls_past_their_limits_are_refused_and_leave_no_trace(connect):
    flags = "--max-requests", 1, "--max-streams", 1, "--max-message-bytes", "1MiB"
    with running_server(*flags, program=GATED) as server:
        stub, _ = connect(server)
        held = stub.Postprocess.future(request())
        server.wait_for_log("holding")
        assert "(--max-requests)" in refusal(stub.Postprocess, request())
        stream, send = open_stream(stub)
        send(pb.PostprocessRequest())
        assert next(stream).HasField("error")
        assert "(--max-streams)" in refusal(next, open_stream(stub)[0])

        held.cancel()
        stream.cancel()
        server.process.stdin.close()
        wait_until(lambda: not stub.Postprocess.future(request()).exception())
        assert len(list(stub.PostprocessStream(iter([request()])))) == 1
        assert refusal(stub.Postprocess, with_rows(50_000)).startswith("RESOURCE_EXHAUSTED")


def test_a_body_waits_for_room_in_the_budget(connect):
    with running_server("--max-in-flight-bytes", "8MB", program=GATED) as server:
        stub, _ = connect(server)

        def send(message, timeout=None):
            metadata = [(REQUEST_BYTES_KEY, str(message.ByteSize()))]
            return stub.Postprocess.future(message, timeout=timeout, metadata=metadata)

        first = send(with_rows(50_000))
        server.wait_for_log("holding")
        # Once read, this would be refused as invalid. It expires instead, unread.
        unread = send(with_rows(50_000, head={}), timeout=0.3)
        assert unread.code() == grpc.StatusCode.DEADLINE_EXCEEDED
        assert send(with_rows(10, head={})).code() == grpc.StatusCode.INVALID_ARGUMENT
        waiting = send(with_rows(50_001))
        server.process.stdin.close()
        assert (first.code(), waiting.code()) == (grpc.StatusCode.OK,) * 2


def test_a_stream_is_read_no_further_than_its_window(connect):
    with running_server("--stream-window", 2, program=GATED) as server:
        stub, _ = connect(server)
        stream, send = open_stream(stub)
        for count in range(1, 7):
            send(with_rows(count))
        server.wait_for_log("holding")
        stub.GetServerInfo(pb.GetServerInfoRequest())  # Behind those frames on the connection.
        server.process.terminate()
        server.wait_for_log("shutting down")
        server.process.stdin.close()
        answered = []
        assert refusal(lambda: answered.extend(stream)).startswith("UNAVAILABLE")
        assert 1 <= len(answered) <= 2


def test_refused_requests_free_their_tensors_without_the_collector(connect):
    program = ["-c", "import gc; gc.disable(); from boxsieve_server.cli import main; main()"]
    big = random_rows(1, 300_000)
    refused = [
        request(inputs=[tensor(big, shape=[1, 2, 3])]),  # On the event loop.
        request(inputs=[tensor(big)], head={"layout": pb.Head.LAYOUT_YOLOV8}),  # In a worker.
    ]
    with running_server(program=program) as server:
        stub, _ = connect(server)

        def resident_bytes_after(rounds):
            for message in refused * rounds:
                assert refusal(stub.Postprocess, message).startswith("INVALID_ARGUMENT")
                assert next(stub.PostprocessStream(iter([message]))).HasField("error")
            return int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) * mmap.PAGESIZE

        before = resident_bytes_after(3)
        assert resident_bytes_after(20) - before < 10 * big.nbytes
