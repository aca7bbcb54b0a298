import asyncio
from functools import wraps

import pytest

from boxsieve_server.admission.budget import Budget
from boxsieve_server.admission.control import Admission
from boxsieve_server.admission.pacing import ReadPacer
from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import NotServing, OverLimit

YOLOV8_BYTES, YOLOV5_BYTES = 84 * 8400 * 4, 25200 * 85 * 4


def on_a_loop(test):
    return wraps(test)(lambda **cases: asyncio.run(test(**cases)))


async def started(awaitable):
    task = asyncio.ensure_future(awaitable)
    await settle()
    return task


async def settle():
    for _ in range(3):
        await asyncio.sleep(0)


@on_a_loop
async def test_a_large_waiter_is_not_overtaken():
    budget = Budget(100)
    first = await budget.reserve(60)
    large, small = await started(budget.reserve(100)), await started(budget.reserve(1))
    assert (large.done(), small.done()) == (False, False)
    first.release()
    await settle()
    assert (large.done(), small.done(), budget.held) == (True, False, 100)
    large.result().move(budget, 10)
    await small
    assert budget.held == 11


@on_a_loop
async def test_a_request_above_the_budget_is_served_alone():
    budget = Budget(100)
    await budget.reserve(500)
    assert not (await started(budget.reserve(1))).done()


@on_a_loop
async def test_a_cancelled_waiter_holds_nothing_and_blocks_nobody():
    budget = Budget(100)
    first = await budget.reserve(60)
    before_turn, behind = await started(budget.reserve(100)), await started(budget.reserve(10))
    before_turn.cancel()
    (await behind).release()
    at_turn = await started(budget.reserve(100))
    first.release()
    at_turn.cancel()
    await settle()
    assert budget.held == 0


@on_a_loop
async def test_bodies_of_unknown_size_leave_room_for_the_others():
    admission = Admission(Settings(max_in_flight_bytes=3200, max_message_bytes=100))
    guesses = [await started(admission.reserve(None)) for _ in range(5)]
    assert [guess.done() for guess in guesses] == [True, True, False, False, False]
    assert (await started(admission.reserve(100))).done()


@on_a_loop
async def test_an_expected_body_keeps_its_turn_on_a_busy_server():
    admission = Admission(Settings(max_in_flight_bytes=3200))
    busy = [await admission.reserve(100) for _ in range(4)]
    waits = (
        admission.reserve(100),
        admission.reserve(None),
        admission.reserve_frame(100),
        admission.reserve(100),
    )
    waiting = [await started(each) for each in waits]
    assert not any(each.done() for each in waiting)
    busy[0].release()
    await settle()
    assert [each.done() for each in waiting] == [True, True, True, False]


@on_a_loop
async def test_no_frame_is_read_while_the_budget_is_overdrawn_and_a_cancelled_one_holds_nothing():
    admission = Admission(Settings(max_in_flight_bytes=3200))
    too_much = await admission.reserve(401)
    for size in (0, 1, 100):
        assert (await started(admission.reserve_frame(size))).cancel()
    await settle()
    too_much.release()
    assert admission.held_bytes() == 0


@pytest.mark.parametrize(
    ("quiet_bytes", "live_bytes"),
    [(YOLOV8_BYTES, YOLOV8_BYTES), (YOLOV5_BYTES, YOLOV5_BYTES), (64 * 10**6, YOLOV8_BYTES)],
)
@on_a_loop
async def test_quiet_streams_keep_nobody_waiting(quiet_bytes, live_bytes):
    admission = Admission(settings := Settings())
    for _ in range(settings.max_streams - 1):
        await started(admission.reserve_frame(quiet_bytes))
    for read in (admission.reserve_frame(live_bytes), admission.reserve(64 * 10**6), admission.reserve(None)):
        assert (await started(read)).done()


@on_a_loop
async def test_few_very_large_frames_are_read_at_once():
    admission = Admission(Settings())
    reads = [await started(admission.reserve_frame(64 * 10**6)) for _ in range(50)]
    assert sum(read.done() for read in reads) == 2


@on_a_loop
async def test_calls_enter_only_while_open_and_within_their_limit():
    admission = Admission(Settings(max_requests=1))
    with pytest.raises(NotServing, match="warming up"):
        admission.check_open()
    admission.open()
    with admission.admitted(admission.requests):
        with pytest.raises(OverLimit, match="--max-requests"), admission.admitted(admission.requests):
            pass
        closing = await started(admission.close())
        with pytest.raises(NotServing, match="shutting down"), admission.admitted(admission.streams):
            pass
        assert not closing.done()
    await closing


@on_a_loop
async def test_a_saturated_loop_meets_the_calls_behind_it_before_it_reads_on():
    pacer, met = ReadPacer(), 0
    pacer.body_bytes = 2**30
    await pacer.wait_to_read()
    reader = asyncio.ensure_future(pacer.wait_to_read())
    while not reader.done():  # One queued call a turn, as gRPC hands them over.
        pacer.note_arrival()
        met += 1
        await asyncio.sleep(0)
    assert met >= 64
