"""Long work on CUDA is split into short launches. That changes no answer, and lets it be stopped."""

import signal
from functools import cache

import numpy as np
import pytest

import boxsieve
from boxsieve import engine
from boxsieve.basics.errors import Cancelled
from boxsieve.running.cuda import pacing
from tests.compare import assert_identical
from tests.library import scenes
from tests.library.scenes import as_rows, large_scene

COUNT = 700


@cache
def rows(*parts):
    """Two images, of which the second ends early."""
    boxes, scores = (
        np.concatenate(each) for each in zip(*(large_scene(part, COUNT) for part in parts), strict=True)
    )
    batch = np.concatenate(
        [as_rows(boxes, scores, np.arange(len(boxes)) % 2 * (scenes.chain not in parts))] * 2
    )
    batch[1, 50:, 4] = 0
    return batch


def postprocess(*parts, **fields):
    return engine.prepare(rows(*parts), "rows", boxsieve.Options(**{"max_detections": None} | fields))


def merge(method):
    found = boxsieve.postprocess(rows(scenes.spread), "rows", method="none", max_detections=None)
    return engine.prepare_merge([found], None, None, method, threshold=0.2)


CALLS = {
    "soft": lambda: postprocess(scenes.piles, method="soft_linear", max_detections=60),
    "grid": lambda: postprocess(scenes.spread),
    "a chain beside the grid": lambda: postprocess(scenes.spread, scenes.chain),
    "strips": lambda: postprocess(scenes.spread, max_per_class=300),
    "too much for one block": lambda: postprocess(scenes.spread, max_detections=300),
    "enclose": lambda: merge("enclose"),
    "fuse": lambda: merge("fuse"),
}


@pytest.fixture(autouse=True)
def short_launches(monkeypatch, small_tuning):
    monkeypatch.setattr(pacing, "BLOCK_PAIRS_PER_SECOND", 2**21)
    monkeypatch.setattr(pacing, "GPU_PAIRS_PER_SECOND", 2**20)


def run(name, device="cuda", cancellation=None):
    return engine.run([CALLS[name]()], engine.backend_for(device), engine.Control(cancellation=cancellation))[
        0
    ]


@pytest.mark.parametrize("name", CALLS)
def test_short_launches_change_no_answer_on_cuda(name):
    assert_identical(run(name), run(name, "cpu"))


@pytest.mark.parametrize("by_signal", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_nothing_is_launched_on_cuda_after_the_wait_in_which_a_call_is_stopped(monkeypatch, name, by_signal):
    from boxsieve.running.cuda.worker import Worker

    cancellation, events = engine.Cancellation(), []
    wait, launch = Worker.wait, Worker.launch

    def stopping_wait(worker):
        wait(worker)
        events.append("wait")
        if events.count("wait") == 4:  # Only work that is split waits this often.
            signal.raise_signal(signal.SIGINT) if by_signal else cancellation.cancel()

    def noted_launch(*arguments, **keywords):
        events.append("launch")
        launch(*arguments, **keywords)

    run(name)  # Pinned staging waits when it grows.
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(Worker, "wait", stopping_wait)
            patch.setattr(Worker, "launch", noted_launch)
            with pytest.raises(KeyboardInterrupt if by_signal else Cancelled):
                run(name, cancellation=cancellation)
    finally:
        signal.signal(signal.SIGINT, former)
    fourth_wait = [position for position, event in enumerate(events) if event == "wait"][3]
    assert "launch" not in events[fourth_wait:]
    assert_identical(run("grid"), run("grid", "cpu"))
