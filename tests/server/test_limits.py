"""Limits on one request, and clients that stall."""

import re
from contextlib import ExitStack
from queue import SimpleQueue

import grpc
import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput, Options
from boxsieve.engine import prepare
from boxsieve_client import Client, ServiceError
from boxsieve_protos.heads import encode_head
from boxsieve_protos.rpc import NEVER_RETRY, REQUEST_BYTES_KEY, SERVICE
from boxsieve_protos.tensors import field_prefix
from boxsieve_protos.v1 import postprocess_pb2 as pb
from boxsieve_server.config.settings import Settings
from boxsieve_server.rpc.parsing import parse, parsed_size
from tests.frames import random_rows
from tests.server.messages import open_stream, refusal, request, tensor, with_rows
from tests.server.slow_link import slow_link
from tests.servers import running_server, wait_until

BOXES, SCORES = np.zeros((500, 4), "f4"), np.ones(500, "f4")


@pytest.fixture(scope="module")
def strict():
    limits = "--max-images", 2, "--max-rows", 1000, "--max-classes", 10, "--max-work", 100_000
    with (
        running_server(*limits, "--max-message-bytes", "1MiB") as server,
        Client(server.address, transport="inline") as client,
    ):
        yield client


def found_in(image_count, row_count):
    rows = random_rows(image_count, row_count)
    return boxsieve.postprocess(rows, "rows", method="none", score_threshold=-1, max_detections=None)


def scored(class_count):
    return {"boxes": np.zeros((1, 5, 4), "f4"), "scores": np.zeros((1, 5, class_count), "f4")}


@pytest.mark.parametrize(
    ("flag", "limit", "call"),
    [
        ("images", 2, lambda client, n: client.postprocess(random_rows(n, 5), "rows")),
        ("images", 2, lambda client, n: client.ops.box_nms(np.zeros((n, 5, 6), "f4"))),
        ("images", 2, lambda client, n: client.merge([found_in(n, 5)])),
        ("rows", 1000, lambda client, n: client.postprocess(random_rows(1, n), "rows", max_detections=1)),
        ("classes", 10, lambda client, n: client.postprocess(scored(n), "boxes_scores")),
        ("classes", 10, lambda client, n: client.ops.onnx_nms(BOXES[None, :5], np.zeros((1, n, 5), "f4"))),
        # n + n * n / 2 passes 100,000 after 446, and n + 4 * n * n / 2 after 223.
        ("work", 446, lambda client, n: client.ops.nms(BOXES[:n], SCORES[:n], 0.5)),
        ("work", 299, lambda client, n: client.merge([found_in(1, n)])),  # Its one part counts 55,000.
        (
            "work",
            223,
            lambda client, n: client.postprocess(np.ones((1, n, 6), "f4"), "rows", method="soft_linear"),
        ),
    ],
)
def test_a_limit_is_reached_and_then_refused_by_name(strict, flag, limit, call):
    call(strict, limit)
    with pytest.raises(InvalidInput, match=rf"above the server's limit of [\d,]+ \(--max-{flag}\); \w+"):
        call(strict, limit + 1)


def test_an_oversized_frame_names_the_flag_even_when_grpc_refuses_it(strict):
    with pytest.raises(ServiceError, match="--max-message-bytes"):
        list(strict.stream([random_rows(), random_rows(1, 50_000)], "rows"))


def test_an_oversized_request_is_not_to_be_retried(stub):
    call = stub.Postprocess.future(request(), metadata=[(REQUEST_BYTES_KEY, str(2**30))])
    assert NEVER_RETRY in map(tuple, call.trailing_metadata())


@pytest.mark.parametrize(
    ("shape", "head", "options"),
    [
        ((1, 400_000, 6), "rows", Options(max_detections=None)),
        ((32, 84, 8400), "yolov8", Options(multi_label=True, max_detections=None)),
        ((32, 84, 8400), "yolov8", Options(multi_label=True, method="soft_gaussian")),
        ((8, 20, 21504), Head("yolov8", class_count=15, box_format="cxcywhr"), Options(max_detections=None)),
    ],
)
def test_the_default_work_limit_admits_large_real_jobs(shape, head, options):
    cost = prepare(np.broadcast_to(np.float32(0), shape), head, options).cost
    assert 10**9 < cost.work <= Settings().max_work


def test_a_long_operator_call_is_still_answered(client):
    boxes = np.zeros((25_000, 4), "f4") + np.array([0, 0, 1, 1], "f4")
    assert client.ops.nms(boxes, np.ones(len(boxes), "f4"), 0.5).tolist() == [0]


def delimited(field, contents):
    return bytes(field_prefix(field.number, len(contents))) + contents


def test_a_body_that_would_swell_is_refused_unparsed():
    inputs, shape = (
        pb.PostprocessRequest.DESCRIPTOR.fields_by_name["inputs"],
        pb.Tensor.DESCRIPTOR.fields_by_name["shape"],
    )
    for body in (delimited(inputs, b"") * 2**22, delimited(inputs, delimited(shape, bytes(2**26)))):
        with pytest.raises(InvalidInput, match="too many separate fields or numbers"):
            parsed_size(pb.PostprocessRequest, body)


def test_a_large_body_parses_whole_and_is_refused_when_cut_short():
    message = request(
        inputs=[tensor(random_rows(1, 300_000))], image_sizes=[{"height": 9, "width": 9}] * 2**16
    )
    body = message.SerializeToString()
    assert parse(pb.PostprocessRequest, body) == message
    with pytest.raises(InvalidInput, match="not a valid"):
        parse(pb.PostprocessRequest, body[: 5 * 2**20])


@pytest.fixture(scope="module")
def impatient():
    flags = "--stall-seconds", 2, "--max-in-flight-bytes", "256MiB", "--metrics-port", 0
    with running_server(*flags) as server:
        yield server


def test_a_call_that_never_sends_its_request_is_ended(impatient):
    nothing = SimpleQueue()
    with grpc.insecure_channel(impatient.address) as channel:
        status = refusal(channel.stream_unary(f"/{SERVICE}/Postprocess"), iter(nothing.get, None))
    nothing.put(None)
    assert re.match("DEADLINE_EXCEEDED: .*--stall-seconds", status)


def held_bytes(server):
    return server.metrics()["in_flight_bytes",]


def test_a_reply_that_is_not_taken_is_counted_and_then_dropped(impatient):
    keep_all = with_rows(
        100_000, options={"method": "METHOD_NONE", "max_detections": -1, "score_threshold": -1}
    )
    with grpc.insecure_channel(impatient.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        unread = channel.unary_stream(f"/{SERVICE}/Postprocess")(keep_all.SerializeToString())
        wait_until(lambda: 5 * 10**6 < held_bytes(impatient) < 6 * 10**6)  # Twice its 28 bytes a row.
        impatient.wait_for_log('method="Postprocess".*took no answer within 2 s')
        wait_until(lambda: held_bytes(impatient) == 0)
        assert refusal(next, unread).startswith("UNAVAILABLE")


def test_a_body_is_counted_as_it_arrives_and_refused_once_it_passes_its_stated_size():
    body = with_rows(1_000_000).SerializeToString()
    with running_server("--metrics-port", 0) as server, ExitStack() as stack:

        def send_slowly(*metadata):
            channel = grpc.insecure_channel(stack.enter_context(slow_link(server.port, up=4 * 10**6)))
            method = stack.enter_context(channel).unary_unary(f"/{SERVICE}/Postprocess")
            return method.future(body, metadata=metadata)

        unstated, false = send_slowly(), send_slowly((REQUEST_BYTES_KEY, "100"))
        assert "more than 100 bytes" in false.details()
        wait_until(lambda: 10**6 < held_bytes(server) < len(body))
        assert unstated.cancel()
        wait_until(lambda: held_bytes(server) == 0)


def test_large_bodies_that_never_come_hold_up_no_frame_and_soon_hold_nothing(connect):
    nothing, metadata = SimpleQueue(), [(REQUEST_BYTES_KEY, str(200 * 2**20))]
    with running_server("--metrics-port", 0) as server, grpc.insecure_channel(server.address) as channel:
        stub, method = connect(server)[0], channel.stream_unary(f"/{SERVICE}/Postprocess")
        silent = [method.future(iter(nothing.get, None), metadata=metadata) for _ in range(6)]
        wait_until(lambda: server.metrics()["open_calls", "unary"] == 6)
        assert stub.Postprocess(with_rows(100_000)).detections.counts
        assert held_bytes(server) >= 200 * 2**20
        wait_until(lambda: held_bytes(server) < 2**20)
        assert not any(call.done() for call in silent)
    for _ in silent:
        nothing.put(None)


def test_large_results_on_a_stream_take_turns_and_keep_their_order(impatient):
    frames = [random_rows(1, count) for count in (200_000, 5, 210_000, 220_000, 7)]
    with Client(impatient.address, transport="inline") as client:
        found = client.stream(frames, "rows", method="none", score_threshold=-1, max_detections=None)
        assert [each.counts[0] for each in found] == [frame.shape[1] for frame in frames]
    wait_until(lambda: held_bytes(impatient) == 0)


def test_a_call_that_expires_while_sending_is_not_counted_as_invalid(impatient):
    expired = "requests_total", "Merge", "DEADLINE_EXCEEDED"
    cancelled = "requests_total", "Merge", "CANCELLED"
    nothing = SimpleQueue()
    with grpc.insecure_channel(impatient.address) as channel:
        refusal(channel.stream_unary(f"/{SERVICE}/Merge"), iter(nothing.get, None), timeout=1)
    nothing.put(None)
    wait_until(lambda: any(key[:2] == expired[:2] for key in impatient.metrics()))
    assert {key for key in impatient.metrics() if key[:2] == expired[:2]} <= {expired, cancelled}


def test_quiet_streams_reserve_nothing_for_frames_that_they_are_not_sending(connect):
    with running_server("--metrics-port", 0) as server:
        stream, send = open_stream(connect(server)[0])
        for _ in range(2):
            send(with_rows(120_000, options={"score_threshold": 2}))
        for _ in range(2):
            assert next(stream).HasField("detections")
        held = [server.metrics()["in_flight_bytes",] for _ in range(5)]
        assert max(held) < 1000  # At most a reply.


def test_idle_streams_of_large_frames_leave_room_for_others(impatient, connect):
    stub, _ = connect(impatient)
    streams = [open_stream(stub) for _ in range(12)]
    for stream, send in streams:
        send(with_rows(150_000, options={"score_threshold": 2}))
        assert next(stream).HasField("detections")
    assert impatient.metrics()["in_flight_bytes",] <= 16 * 2**20
    assert stub.Postprocess(request()).detections.counts


@pytest.mark.parametrize("replies_are_larger", [False, True])
def test_a_client_that_never_reads_holds_a_share_and_then_nothing(impatient, connect, replies_are_larger):
    deaf, _ = connect(impatient, [("grpc.http2.bdp_probe", 0)])
    _, send = open_stream(deaf)
    keep_all = {"method": "METHOD_NONE", "max_detections": -1, "score_threshold": -1}
    message = with_rows(100_000, options=keep_all)
    if replies_are_larger:
        scores = tensor(np.ones((1, 84, 2000), "u1"), data_type=pb.DATA_TYPE_UINT8)
        head = encode_head(Head("yolov8", scale=1.0))
        message = request(inputs=[scores], head=head, options=keep_all | {"multi_label": True})
    stalled = "requests_total", "PostprocessStream", "DEADLINE_EXCEEDED"
    stalled_before = impatient.metrics().get(stalled, 0)
    for _ in range(30):
        send(message)
    stub, _ = connect(impatient)
    held = []

    def was_cut_off():
        assert stub.Postprocess(request()).detections.counts
        metrics = impatient.metrics()
        held.append(metrics["in_flight_bytes",])
        return metrics.get(stalled, 0) > stalled_before

    wait_until(was_cut_off)
    assert max(held) <= 128 * 2**20  # While a frame is computed, the kernels' workspace counts too.
    assert 0 < [size for size in held if size][-2] <= 16 * 2**20
    wait_until(lambda: impatient.metrics()["in_flight_bytes",] == 0)
