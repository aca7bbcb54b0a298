"""Each test runs on `Client` and, through a blocking wrapper, on `AsyncClient`."""

import asyncio
import itertools
import pickle
import re
import signal
import threading
import time
from contextlib import closing
from queue import SimpleQueue

import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput, Options
from boxsieve.engine import backend_for
from boxsieve_client import AsyncClient, Client, Frame, FrameDropped
from boxsieve_client.calls import stream as stream_module
from boxsieve_server.scheduling.lanes import LANES
from tests.client.streams import assert_answers
from tests.compare import assert_identical
from tests.frames import random_rows
from tests.servers import GATED, running_server

FRAMES = [random_rows(seed=seed, row_count=20 + seed) for seed in range(30)]


@pytest.fixture
def stream(connect, address):
    with connect(address) as stream:
        yield stream


@pytest.mark.parametrize("transport", ["inline", "prefilter", "shared_memory"])
def test_answers_come_in_order_though_the_buffer_is_reused(connect, address, transport):
    frames = [random_rows(seed=seed) for seed in range(30)]

    def reusing():
        buffer = np.empty_like(frames[0])
        for rows in frames:
            buffer[...] = rows
            yield buffer

    with connect(address, transport=transport) as stream:
        assert_answers(stream(reusing(), "rows"), frames)


def test_an_empty_stream(stream):
    assert list(stream([], "rows")) == []


def test_a_frame_has_its_own_photo_sizes(stream):
    head, sizes = Head("rows", input_size=(128, 128)), [[(480, 640)], None, [(50, 20)]]
    answers = stream([Frame(FRAMES[0], size) for size in sizes], head)
    for found, size in zip(answers, sizes, strict=True):
        assert_identical(found, boxsieve.postprocess(FRAMES[0], head, image_sizes=size))


def test_bad_frames_yield_their_errors_in_place(stream):
    refused_here, refused_there = Frame(None, id=7), Frame(FRAMES[1][..., :2], id="cam\n2")
    first, good, second, last = stream(
        [refused_here, FRAMES[0], refused_there, FRAMES[2]], "rows", on_error="yield"
    )
    assert_answers([good, last], [FRAMES[0], FRAMES[2]])
    assert (type(first), type(second)) == (InvalidInput, InvalidInput)
    assert str(first).startswith("frame '7': ")
    assert str(second).startswith(r"frame 'cam\n2': ")


def test_a_bad_frame_raises_after_the_answers_before_it(stream):
    answers = stream([*FRAMES[:3], None, FRAMES[3]], "rows")
    assert_answers(itertools.islice(answers, 3), FRAMES[:3])
    with pytest.raises(InvalidInput):
        next(answers)


def test_the_sources_own_error_is_raised_after_its_answers(stream):
    def camera():
        yield from FRAMES[:3]
        raise OSError("unplugged")

    answers = stream(camera(), "rows", on_error="yield")
    assert_answers(itertools.islice(answers, 3), FRAMES[:3])
    with pytest.raises(OSError, match="unplugged"):
        next(answers)


def test_an_answer_does_not_wait_for_the_next_frame(stream):
    source = SimpleQueue()
    answers = stream((rows for [rows] in iter(source.get, None)), "rows")
    for rows in FRAMES[:3]:
        source.put([rows])
        assert_answers([next(answers)], [rows])
    source.put(None)
    assert list(answers) == []


def test_an_endless_source_is_read_a_window_ahead_and_let_go(connect, address):
    taken, released = [], threading.Event()

    def endless():
        try:
            while True:
                taken.append(1)
                yield FRAMES[0]
        finally:
            released.set()

    with connect(address, frames_in_flight=3) as stream, closing(stream(endless(), "rows")) as answers:
        assert_answers(itertools.islice(answers, 20), [FRAMES[0]] * 20)
    del answers
    assert released.wait(20)
    assert 20 <= len(taken) <= 23


def test_bad_arguments_are_refused_before_any_frame(client):
    with pytest.raises(InvalidInput, match="on_error"):
        client.stream(FRAMES, "rows", on_error="ignore")


def slow_camera():
    for rows in FRAMES:
        time.sleep(0.02)
        yield rows


def test_leaving_a_stream_frees_its_generator(stream):
    camera = slow_camera()
    for _ in range(3):
        with closing(stream(camera, "rows")) as answers:
            next(answers)
        next(camera)


def test_a_new_stream_waits_for_a_generator_that_the_last_is_still_in(client, monkeypatch):
    monkeypatch.setattr(stream_module, "_SOURCE_WAIT_S", 0)
    source, is_waiting = SimpleQueue(), threading.Event()

    def camera():
        yield FRAMES[0]
        is_waiting.set()
        yield from (rows for [rows] in iter(source.get, None))

    frames = camera()
    with closing(client.stream(frames, "rows")) as answers:
        next(answers)
        is_waiting.wait()
    threading.Timer(0.1, lambda: [source.put(each) for each in ([FRAMES[1]], [FRAMES[2]], None)]).start()
    assert_answers(client.stream(frames, "rows"), FRAMES[2:3])


def test_an_asynchronous_generator_serves_one_stream_after_another(address):
    async def camera():
        for rows in FRAMES:
            await asyncio.sleep(0.02)
            yield rows

    async def scenario():
        async with AsyncClient(address) as client:
            frames, answered = camera(), 0
            for _ in range(3):
                async for _ in client.stream(frames, "rows"):
                    answered += 1
                    break
            return answered

    assert asyncio.run(scenario()) == 3


def test_an_answer_or_error_carries_its_frames_id(stream):
    frames = [Frame(FRAMES[0], id=("door", 7)), Frame(None, id=8), FRAMES[1]]
    first, *others = stream(frames, "rows", on_error="yield")
    assert [each.id for each in (first, *others)] == [("door", 7), 8, None]
    assert pickle.loads(pickle.dumps(first)).id == ("door", 7)
    assert_answers([boxsieve.Detections(**vars(first))], FRAMES[:1])


def test_a_frame_has_its_own_model_and_options(stream, client):
    rows, few = FRAMES[9], Options(max_detections=2)
    frames = [
        Frame(rows, options={"iou_threshold": 0.1}),
        Frame(rows, options=few),
        Frame(rows, model="table"),
        Frame(rows, model="table", options={"score_threshold": 0.8}),
        rows,
    ]
    expected = [
        boxsieve.postprocess(rows, "rows", score_threshold=0.1, iou_threshold=0.1),
        boxsieve.postprocess(rows, "rows", few),
        client.postprocess(rows, model="table", score_threshold=0.1),
        client.postprocess(rows, model="table", score_threshold=0.8),
        boxsieve.postprocess(rows, "rows", score_threshold=0.1),
    ]
    for found, wanted in zip(stream(frames, "rows", score_threshold=0.1), expected, strict=True):
        assert_identical(found, wanted)


def test_a_frames_own_mistakes_fail_it_alone(stream):
    rows = FRAMES[0]
    frames = [
        rows,
        Frame(rows, model="tabel"),
        Frame(rows, model="table", options={"iou": 1}),
        Frame(rows, model="table", options=0.5),
        Frame(rows, model="table", max_age_seconds=-1),
        Frame(rows, model="table"),
    ]
    *errors, found = stream(frames, on_error="yield")
    for error, cause in zip(
        errors, ["pass a head", "no model", "iou", "options", "max_age_seconds"], strict=True
    ):
        assert isinstance(error, InvalidInput)
        assert cause in str(error)
    assert found.counts > 0


def test_an_oversized_frame_fails_alone(connect):
    frames = [*FRAMES[:3], Frame(random_rows(1, 50_000), id="large"), *FRAMES[3:6]]
    with running_server("--max-message-bytes", "1MiB") as server, connect(server.address) as stream:
        answers = list(stream(frames, "rows", on_error="yield"))
    assert re.match("RESOURCE_EXHAUSTED: frame 'large': .*--max-message-bytes", str(answers.pop(3)))
    assert_answers(answers, FRAMES[:6])


def test_old_frames_are_dropped_reported_and_counted(connect):
    def camera():
        yield Frame(FRAMES[0], id="old", max_age_seconds=1, captured_at=time.monotonic() - 2)
        for number in range(8):  # One for each thread that the server could have.
            server.wait_for_log(
                f"(?s)(holding.*){{{min(number, LANES[0].thread_count(backend_for('cpu')))}}}"
            )
            yield Frame(FRAMES[1], max_age_seconds=600)
        yield Frame(FRAMES[2], id="queued", max_age_seconds=0.3)
        time.sleep(0.6)
        server.process.stdin.close()

    with (
        running_server("--metrics-port", 0, program=GATED) as server,
        connect(server.address, frames_in_flight=16) as stream,
    ):
        old, *fresh, queued = stream(camera(), "rows")
        assert server.metrics()["dropped_frames_total",] == 2
    assert [(type(each), each.id) for each in (old, queued)] == [
        (FrameDropped, "old"),
        (FrameDropped, "queued"),
    ]
    assert_answers(fresh, [FRAMES[1]] * 8)
    assert "WARNING" not in server.log


def test_a_frame_grows_old_while_the_server_is_too_busy_to_read_it():
    def camera():
        yield Frame(FRAMES[0], max_age_seconds=600)
        was_answered.wait()
        server.process.send_signal(signal.SIGSTOP)
        yield Frame(FRAMES[1], max_age_seconds=0.2)
        yield Frame(FRAMES[2], max_age_seconds=600)
        time.sleep(1)
        server.process.send_signal(signal.SIGCONT)

    was_answered = threading.Event()
    with running_server() as server, Client(server.address) as client:
        answers = client.stream(camera(), "rows")
        next(answers)
        was_answered.set()
        dropped, found = answers
    assert isinstance(dropped, FrameDropped)
    assert_answers([found], FRAMES[2:3])
