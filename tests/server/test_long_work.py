"""Long requests: they stop when nobody waits for them, hold up no ordinary one, and are judged fairly."""

import time
from contextlib import ExitStack

import numpy as np
import pytest

import boxsieve
from boxsieve import Head
from boxsieve_client import Client, ServiceError
from tests import real_tensors
from tests.compare import assert_identical
from tests.server.messages import open_stream
from tests.servers import running_server, wait_until
from tests.soak.interference import pile_request
from tests.soak.processes import cpu_ticks

ORIENTED = Head("yolov8", class_count=15, box_format="cxcywhr")
# Far less than the abandoned work would take, and far more than a busy machine needs for a frame.
PATIENCE_S = 10


def oriented_frame(candidate_count):
    random = np.random.default_rng(0)
    frame = np.zeros((1, 20, 21504), "f4")
    frame[0, :2], frame[0, 2:4] = random.uniform(0, 1024, (2, 21504)), 30
    frame[0, 5, :candidate_count] = 0.8
    return frame


@pytest.fixture(scope="module")
def server():
    with running_server("--metrics-port", 0) as server:
        yield server


def is_busy(server):
    before = cpu_ticks(server.process.pid)
    time.sleep(0.2)
    return cpu_ticks(server.process.pid) - before > 1


def test_work_stops_at_its_deadline(server):
    boxes = np.tile(np.float32([0, 0, 10, 10, 0.9]), (150_000, 1))
    with Client(server.address, timeout=1) as client, pytest.raises(ServiceError, match="DEADLINE_EXCEEDED"):
        client.ops.soft_nms(boxes[:, :4], boxes[:, 4], len(boxes), soft_nms_sigma=1e6, iou_threshold=1.0)
    wait_until(lambda: not is_busy(server), PATIENCE_S)


@pytest.mark.parametrize("on_stream", [False, True])
def test_work_stops_when_its_caller_leaves(server, connect, on_stream):
    stub, _ = connect(server)
    if on_stream:
        call, send = open_stream(stub)
        send(pile_request(200_000))
    else:
        call = stub.Postprocess.future(pile_request(200_000))
    wait_until(lambda: is_busy(server) and is_busy(server))
    call.cancel()
    wait_until(lambda: not is_busy(server), PATIENCE_S)


def test_ordinary_frames_pass_long_work_of_any_size(server, connect):
    stub, _ = connect(server)
    with ExitStack() as stack, Client(server.address, transport="inline", timeout=PATIENCE_S) as client:
        calls = [stub.Postprocess.future(pile_request(count)) for count in [200_000, *[11_000, 22_000] * 20]]
        for call in calls:
            stack.callback(call.cancel)
        wait_until(lambda: server.metrics()["queued_requests",] > 20)
        for frame in (oriented_frame(50), oriented_frame(2000)):
            assert_identical(client.postprocess(frame, ORIENTED), boxsieve.postprocess(frame, ORIENTED))
        assert server.metrics()["queued_requests",] > 10


def test_a_frame_is_not_refused_for_what_its_shape_might_cost(server):
    model = real_tensors.BY_NAME["yolov8n_seg_320_int8"]
    inputs = np.concatenate([model.inputs()] * 2)
    options = boxsieve.Options(multi_label=True, method="soft_linear", max_detections=None)
    with Client(server.address, transport="inline") as client:
        found = client.postprocess(inputs, model.head, options)
    assert_identical(found, boxsieve.postprocess(inputs, model.head, options))
