"""Metrics, logs and traces."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

import boxsieve
from boxsieve_client import Client
from boxsieve_protos.v1 import postprocess_pb2 as pb
from boxsieve_protos.v1.postprocess_pb2_grpc import PostprocessServiceStub
from tests.devices import subprocess_env
from tests.frames import random_rows
from tests.server.messages import refusal, request
from tests.servers import MODELS_FILE, running_server

NASTY = 'a\n2026-01-01 ERROR forged\x1b[2J" '
BROKEN_MERGE = """
from boxsieve_server import cli
from boxsieve_server.rpc.v1 import translator
translator.decode_merge = None
cli.main()
"""


def test_metrics_count_what_was_served():
    rows = random_rows()
    rows[0, :3, 4] = np.nan
    with running_server("--metrics-port", 0, "--shared-memory", "--config", MODELS_FILE) as server:
        with Client(server.address, transport="shared_memory") as client:
            client.postprocess(rows, "rows")
            list(client.stream([rows, rows], "rows"))
            with pytest.raises(boxsieve.InvalidInput):
                client.postprocess(rows, model="no such model")
            metrics = server.metrics()
            cut = client.postprocess(random_rows(3), model="table", max_detections=2, score_threshold=0.01)
            client.postprocess(random_rows(2), model="table", score_threshold=2)
            client.ops.argwhere(rows)  # An operator's input is copied from its region, and a frame is not.
        later = server.metrics()
        of_table = {key[0]: count for key, count in later.items() if key[1:] == ("table",)}
    assert of_table == {
        "images_total": 5,
        "detections_total": 6,
        "truncated_images_total": 3,
        "invalid_rows_total": 0,
        "candidates_count": 2,
        "candidates_sum": cut.valid_counts.sum(),
    }
    assert {key[1:]: count for key, count in metrics.items() if key[0] == "requests_total"} == {
        ("Postprocess", "OK"): 1,
        ("Postprocess", "NOT_FOUND"): 1,
        ("PostprocessStream", "OK"): 2,
    }
    assert metrics["invalid_rows_total",] == 9
    assert metrics["candidates_sum",] == 3 * boxsieve.postprocess(rows, "rows").valid_counts[0]
    assert metrics["batch_size_sum", "cpu"] == metrics["queue_seconds_count", "cpu"] == 3
    assert ("copy_seconds_sum", "region") not in metrics
    assert 0 < later["copy_seconds_sum", "region"] < later["compute_seconds_sum", "cpu"]
    assert metrics["copy_seconds_count", "message"] == 3
    assert metrics["process_resident_memory_bytes",] > 0


def test_a_clients_words_never_become_a_label():
    with running_server("--metrics-port", 0, env={"BOXSIEVE_TOKEN": "correct-horse-battery"}) as server:
        with grpc.insecure_channel(server.address) as channel:
            refusal(channel.unary_unary("/made.Up/ByTheClient"), b"")
            refusal(PostprocessServiceStub(channel).Postprocess, request())
        assert {key[1:] for key in server.metrics() if key[0] == "requests_total"} == {
            ("unknown", "UNAUTHENTICATED"),
            ("Postprocess", "UNAUTHENTICATED"),
        }


def test_json_logs_carry_request_ids(connect):
    flags = "--log-format", "json", "--log-requests", "all"
    with running_server(*flags, program=["-c", BROKEN_MERGE]) as server:
        stub, _ = connect(server)
        stub.Postprocess(request(id=NASTY))
        refusal(stub.Postprocess, request(model=NASTY), metadata=[("x-request-id", "from-a-proxy")])
        part = {"counts": [0], "valid_counts": [0], "invalid_counts": [0], "truncated": [False]}
        failure = refusal(stub.Merge, pb.MergeRequest(parts=[part]))
    entries = [entry for entry in map(json.loads, server.log.splitlines()) if "request_id" in entry]
    answered, refused, failed = entries
    assert (answered["request_id"], answered["status"], answered["method"]) == (NASTY, "OK", "Postprocess")
    assert (refused["request_id"], refused["status"]) == ("from-a-proxy", "NOT_FOUND")
    assert re.fullmatch(f"INTERNAL: .* under the request id '{failed['request_id']}'", failure)
    assert "TypeError" in failed["exception"]


def test_the_text_log_keeps_a_clients_text_on_one_line_and_is_not_flooded(connect):
    with running_server() as server:
        stub, _ = connect(server)
        replies = list(stub.PostprocessStream(iter([request(id=NASTY, model=NASTY)] * 2000)))
    lines = [line for line in server.log.splitlines() if "forged" in line]
    assert all(" WARNING not answered " in line and line.isprintable() for line in lines)
    assert 20 <= len(lines) < len(replies) / 4


def test_a_log_that_nobody_reads_does_not_stop_the_server():
    command = [sys.executable, "-m", "boxsieve_server", "--port=0", "--device=cpu", "--log-requests=all"]
    with subprocess.Popen(command, env=subprocess_env(), stderr=subprocess.PIPE, text=True) as process:
        try:
            ready = next(line for line in process.stderr if "listening on" in line)
            with grpc.insecure_channel(re.search(r"listening on (\S+)", ready)[1]) as channel:
                frames = iter([request(id="x" * 200)] * 1000)
                assert (
                    len(list(PostprocessServiceStub(channel).PostprocessStream(frames, timeout=60))) == 1000
                )
            process.terminate()
            assert process.wait(30) == 0
        finally:
            process.kill()


class Collector(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans = []

    def Export(self, request, context):
        for group in request.resource_spans:
            self.spans += [span for scope in group.scope_spans for span in scope.spans]
        return trace_service_pb2.ExportTraceServiceResponse()


def test_each_call_is_a_span_in_its_callers_trace(connect):
    collector, receiver, trace_id = Collector(), grpc.server(ThreadPoolExecutor(1)), "ab" * 16
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(collector, receiver)
    endpoint = f"http://127.0.0.1:{receiver.add_insecure_port('127.0.0.1:0')}"
    receiver.start()
    with running_server("--tracing", env={"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint}) as server:
        stub, _ = connect(server)
        stub.Postprocess(request(), metadata=[("traceparent", f"00-{trace_id}-{'cd' * 8}-01")])
        assert len(list(stub.PostprocessStream(iter([request()] * 3)))) == 3
        assert refusal(stub.Postprocess, request(model="none")).startswith("NOT_FOUND")
    receiver.stop(0)
    names = [span.name.rpartition("/")[2] for span in collector.spans]
    assert names == ["Postprocess", "PostprocessStream", "Postprocess"]
    assert collector.spans[0].trace_id.hex() == trace_id
    assert "Traceback" not in server.log
