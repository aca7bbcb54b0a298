"""`--workers 2` is one server. Which worker takes a connection is chance, so each test makes many."""

import os
import re
import resource
import signal
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest
import tritonclient.grpc as triton

from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import CannotStart
from boxsieve_server.listening import reserved_port
from tests.frames import random_rows
from tests.inference.calling import inputs_of
from tests.processes import run_python
from tests.server.messages import open_stream, refusal, request, tensor
from tests.server.test_regions import registered
from tests.servers import MODELS_FILE, running_server, wait_until

CONNECTION_COUNT = 24
OWN_CONNECTION = [("grpc.use_local_subchannel_pool", 1)]
ANSWERED = "requests_total", "Postprocess", "OK"


@pytest.fixture(scope="module")
def server():
    flags = "--shared-memory", "--config", MODELS_FILE, "--metrics-port", 0, "--max-streams", CONNECTION_COUNT
    with running_server("--workers", 2, *flags, "--max-regions", 2) as server:
        yield server


@pytest.fixture
def stubs(server, connect):
    return [connect(server)[0] for _ in range(CONNECTION_COUNT)]


@pytest.fixture
def segment(shared_path):
    shared_path.write_bytes(random_rows().tobytes())
    return shared_path


def has_ended(process_id):
    try:
        return "State:\tZ" in Path(f"/proc/{process_id}/status").read_text()
    except OSError:
        return True


def test_limits_and_metrics_are_the_whole_servers(server, stubs):
    before = server.metrics().get(ANSWERED, 0)
    with ExitStack() as stack:
        for stub in stubs:
            stream, send = open_stream(stub)
            stack.callback(stream.cancel)
            send(request())
            assert next(stream).detections == stub.Postprocess(request()).detections
        for stub in stubs:
            assert "(--max-streams)" in refusal(next, open_stream(stub)[0])
        metrics = server.metrics()
    assert metrics[ANSWERED] - before == metrics["open_calls", "stream"] == CONNECTION_COUNT
    assert metrics["process_max_fds",] == resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    sockets = [len(os.listdir(f"/proc/{worker}/fd")) for worker in server.worker_ids()]
    assert min(sockets) > max(sockets) - CONNECTION_COUNT  # Each took some of the connections.


def test_every_worker_knows_a_region_and_its_end(stubs, segment):
    with registered(stubs[0], shared_memory_name=segment.name) as region:
        shared = request(inputs=[tensor(random_rows(), region={"region_id": region.region_id})])
        for stub in stubs:
            assert stub.Postprocess(shared).detections == stub.Postprocess(request()).detections
        with registered(stubs[1], shared_memory_name=segment.name):
            for stub in stubs:
                assert "(--max-regions)" in refusal(
                    registered(stub, shared_memory_name=segment.name).__enter__
                )
    wait_until(lambda: stubs[0].Postprocess.future(shared).exception())
    for stub in stubs:
        assert refusal(stub.Postprocess, shared).startswith("FAILED_PRECONDITION")


def test_tritons_names_and_statistics_are_shared_and_outlive_the_workers(server, segment):
    def clients():
        for _ in range(CONNECTION_COUNT):
            with triton.InferenceServerClient(server.address, channel_args=OWN_CONNECTION) as client:
                yield client

    rows = random_rows()
    shared = triton.InferInput("output", rows.shape, "FP32")
    shared.set_shared_memory("frame", rows.nbytes)
    for client in clients():
        expected = client.infer("table", inputs_of(output=rows)).as_numpy("detection_boxes")
        if not client.get_system_shared_memory_status().regions:
            wait_until(lambda: server.metrics()["open_calls", "stream"] == 0)
            client.register_system_shared_memory("frame", segment.name, rows.nbytes)
    for worker in server.worker_ids():
        os.kill(worker, signal.SIGKILL)
        wait_until(lambda worker=worker: worker not in server.worker_ids(), 100)
    for count, client in enumerate(clients(), CONNECTION_COUNT + 1):
        assert (client.infer("table", [shared]).as_numpy("detection_boxes") == expected).all()
        assert client.get_inference_statistics("table").model_stats[0].execution_count == count
    assert server.metrics()["requests_total", "ModelInfer", "table", "OK"] == 2 * CONNECTION_COUNT
    assert server.log.count("ended with the status -9, and will be replaced") == 2


@pytest.mark.parametrize("flags", [[], ["--workers", "2"]])
def test_another_server_cannot_join_the_port(server, flags):
    ended = run_python("-m", "boxsieve_server", "--port", str(server.port), "--device", "cpu", *flags)
    assert (ended.returncode, "the port is in use" in ended.stderr) == (1, True)


def test_a_port_is_taken_before_any_worker_listens():
    with reserved_port(Settings(port=0)) as port, pytest.raises(CannotStart, match="the port is in use"):
        reserved_port(Settings(port=port)).__enter__()


def test_workers_that_cannot_start_end_the_server_with_one_message():
    ended = run_python("-m", "boxsieve_server", "--port=0", "--workers=2", "--device=cuda:99")
    assert (ended.returncode, ended.stderr.count("cuda:99"), "Traceback" in ended.stderr) == (1, 1, False)


def test_sigterm_drains_every_worker(connect):
    slow = request(
        inputs=[tensor(random_rows(1, 12_000))],
        options={"method": "METHOD_SOFT_GAUSSIAN", "max_detections": -1},
    )
    with running_server("--workers", 2, "--metrics-port", 0) as server:
        streams = [open_stream(connect(server)[0]) for _ in range(8)]
        wait_until(lambda: server.metrics()["open_calls", "stream"] == 8)
        for _, send in streams:
            send(slow)
        wait_until(lambda: server.metrics().get(("copy_seconds_count", "message")) == 8)
        assert server.stop() == 0
        for stream, _ in streams:
            assert next(stream).detections.counts
            assert stream.code() is grpc.StatusCode.UNAVAILABLE
        assert all(map(has_ended, server.worker_ids()))


def test_nothing_outlives_a_supervisor_that_is_killed():
    """On a Python without memfd_create, as conda-forge's is."""
    program = "-c", "import os; del os.memfd_create; from boxsieve_server.cli import main; main()"
    with running_server("--workers", 2, program=program) as server:
        maps = Path(f"/proc/{server.process.pid}/maps").read_text()
        folder = Path(re.search(r"(/dev/shm/\S+)/counters", maps)[1])
        server.process.kill()
        wait_until(lambda: all(map(has_ended, server.worker_ids())))
    assert not folder.exists()


def test_sigterm_is_handled_before_the_slow_imports():
    """A container's first process never gets a signal that it does not handle."""
    program = """
import signal, sys
sys.addaudithook(lambda _, about: about[:1] in [("numpy",), ("grpc",)] and signal.raise_signal(15))
from boxsieve_server.cli import main; main()"""
    assert run_python("-c", program, "--port=0").returncode == 0
