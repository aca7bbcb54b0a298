"""Each test runs on `Client` and, through a blocking wrapper, on `AsyncClient`."""

import itertools
import threading
from contextlib import closing
from queue import SimpleQueue

import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput
from boxsieve_client import Frame
from tests.client.streams import assert_answers
from tests.compare import assert_identical
from tests.frames import random_rows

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
