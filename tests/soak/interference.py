"""What one kind of caller can do to another: abandoned work and quiet streams, beside a live camera."""

import random
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import grpc
import numpy as np

import boxsieve
from boxsieve_client import Client
from boxsieve_protos.v1 import postprocess_pb2 as pb
from boxsieve_protos.v1.postprocess_pb2_grpc import PostprocessServiceStub
from tests.compare import assert_identical
from tests.frames import random_yolov8
from tests.server.messages import request, tensor
from tests.soak.processes import cpu_seconds

_FRAME = random_yolov8(1, 8400)
_LIVE_PERIOD_S = 0.1


@dataclass
class Camera:
    sent_count: int = 0
    waits: list = field(default_factory=list)


@contextmanager
def live_camera(server):
    """Ten verified inline frames a second, for as long as the block runs."""
    camera, sent, done = Camera(), deque(), threading.Event()
    expected = boxsieve.postprocess(_FRAME, "yolov8")

    def frames():
        while not camera.sent_count or not done.wait(_LIVE_PERIOD_S):
            camera.sent_count += 1
            sent.append(time.monotonic())
            yield _FRAME

    def watch():
        for found in client.stream(frames(), "yolov8"):
            camera.waits.append(time.monotonic() - sent.popleft())
            assert_identical(found, expected)

    with Client(server.address, transport="inline") as client, ThreadPoolExecutor(1) as pool:
        client.postprocess(_FRAME, "yolov8")
        watching = pool.submit(watch)
        try:
            yield camera
        finally:
            done.set()
        watching.result()
    assert len(camera.waits) == camera.sent_count


def pile_request(count):
    """Equal boxes, of which none is suppressed, so that every pair is compared."""
    options = {"method": "METHOD_SOFT_LINEAR", "iou_threshold": 1, "max_detections": -1}
    return request(
        inputs=[tensor(np.tile(np.float32([0, 0, 10, 10, 0.9, 0]), (1, count, 1)))], options=options
    )


def abandon_work(server, rounds):
    """Long calls that expire or are cancelled. Returns the most CPU seconds that one took after its end."""
    pile, after_ends = pile_request(150_000), []
    with grpc.insecure_channel(server.address) as channel:
        stub = PostprocessServiceStub(channel)
        for number in range(rounds):
            call = stub.Postprocess.future(pile, timeout=0.5 if number % 2 else None)
            time.sleep(0.4)
            if not number % 2:
                call.cancel()
            assert call.code().name in ("DEADLINE_EXCEEDED", "CANCELLED")
            before = cpu_seconds(server.process.pid)
            time.sleep(0.3)
            after_ends.append(cpu_seconds(server.process.pid) - before)
    return max(after_ends)


def keep_quiet(server, stream_count, period_s, burst_count):
    """Streams that each send two inline frames in every period. Returns how many frames were answered."""
    head = {"layout": pb.Head.LAYOUT_YOLOV8}
    body, start = request(inputs=[tensor(_FRAME)], head=head).SerializeToString(), time.monotonic()

    def bursts(phase):
        for number in range(burst_count):
            time.sleep(max(start + (number + phase) * period_s - time.monotonic(), 0))
            yield from (body, body)

    with ExitStack() as stack:
        calls, draw = [], random.Random(0)
        for _ in range(stream_count):
            channel = grpc.insecure_channel(server.address, [("grpc.use_local_subchannel_pool", 1)])
            stream = stack.enter_context(channel).stream_stream(
                "/boxsieve.v1.PostprocessService/PostprocessStream", None, pb.PostprocessResponse.FromString
            )
            calls.append(stream(bursts(draw.random())))
        with ThreadPoolExecutor(stream_count) as pool:
            return sum(pool.map(lambda call: sum(reply.HasField("detections") for reply in call), calls))
