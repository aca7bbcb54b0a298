"""A long call on the CPU ends when it is told to, whichever stage it is in."""

import threading

import numpy as np
import pytest

import boxsieve
from boxsieve import engine
from boxsieve.basics.control import UNATTENDED
from boxsieve.basics.errors import Cancelled
from boxsieve.planning.allocation import HostResults
from boxsieve.postprocessing.request import prepare
from tests.library import scenes
from tests.processes import run_python

# Each of these calls would take minutes, so the deadline only tells stopping from finishing.
DEADLINE_SECONDS = 20
PILE = scenes.as_rows(np.tile([0, 0, 10, 10], (400_000, 1)), np.linspace(0.3, 1, 400_000))
LONG_CALLS = {
    "greedy": (PILE, {"iou_threshold": 1}),
    "soft": (PILE, {"method": "soft_gaussian", "sigma": 1e6}),
    "a batch on several threads": (np.broadcast_to(PILE, (8, *PILE.shape[1:])), {"iou_threshold": 1}),
    "select": (np.broadcast_to(np.float32(0), (2**10, 2**20, 6)), {"max_detections": 1}),
}


@pytest.mark.timeout(DEADLINE_SECONDS)
@pytest.mark.parametrize("name", LONG_CALLS)
def test_a_cancelled_call_raises(name):
    rows, fields = LONG_CALLS[name]
    call = engine.prepare(rows, "rows", boxsieve.Options(**{"max_detections": None} | fields))
    cancellation = engine.Cancellation()
    threading.Timer(0.05, cancellation.cancel).start()
    with pytest.raises(Cancelled):
        engine.run([call], engine.backend_for("cpu"), engine.Control(cancellation=cancellation))


def test_a_cancelled_call_stops_padding():
    request = prepare(PILE[:, :1], "rows", None)
    layout, cancellation = request.plan.layout(2_000_000, UNATTENDED), engine.Cancellation()
    into = HostResults(np.full(layout.byte_count, 7, np.uint8), layout)
    cancellation.cancel()
    with (
        engine.backend_for("cpu").stages(engine.Control(None, cancellation)) as stages,
        pytest.raises(Cancelled),
    ):
        request.call.launch(stages, request.inputs, into)
    assert np.count_nonzero(into.memory != 7) < layout.byte_count / 4


SCRIPT = """
import os, signal, threading, time, numpy, boxsieve
signal.signal(signal.SIGINT, signal.default_int_handler)
pile = numpy.tile(numpy.float32([0, 0, 10, 10, 1, 0]), (8, 400_000, 1))
"""


def run(code):
    done = run_python("-c", SCRIPT + code, timeout=DEADLINE_SECONDS)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    "call",
    [
        "boxsieve.ops.nms(pile[0, :, :4], pile[0, :, 4], 1.0)",
        "boxsieve.postprocess(pile, 'rows', iou_threshold=1, max_detections=None)",
    ],
)
def test_ctrl_c_ends_a_call(call):
    code = f"""
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {call}
except KeyboardInterrupt:
    print(boxsieve.ops.nms(pile[0, :9, :4], pile[0, :9, 4], 0.5))
"""
    assert run(code) == (0, "[0]\n", "")


def test_a_program_can_exit_while_a_daemon_thread_is_in_a_call():
    code = """
def work():
    while True:
        boxsieve.ops.nms(pile[0, :999, :4], pile[0, :999, 4], 0.5)
threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
"""
    assert run(code) == (0, "", "")


def test_a_forked_child_spreads_a_batch_as_its_parent_did():
    code = """
counts = lambda: boxsieve.postprocess(pile, 'rows').counts.sum()
counts()
if os.fork() == 0:
    os._exit(int(counts()))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run(code)[:2] == (0, "8\n")
