import asyncio
from functools import wraps

import pytest

from boxsieve_server.admission.budget import Budget
from boxsieve_server.admission.control import Admission
from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import NotServing, OverLimit


def on_a_loop(test):
    return wraps(test)(lambda: asyncio.run(test()))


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
    large.result().resize(10)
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
async def test_a_guess_keeps_its_turn_on_a_busy_server():
    admission = Admission(Settings(max_in_flight_bytes=3200))
    busy = [await admission.reserve(100) for _ in range(4)]
    unstated = await started(admission.reserve(None))
    frame = await started(admission.reserve_next_frame(100, 0))
    later = await started(admission.reserve(100))
    for ticket in busy[:2]:
        ticket.release()
    await settle()
    assert (unstated.done(), frame.done(), later.done()) == (True, True, False)


@on_a_loop
async def test_a_cancelled_guess_holds_nothing():
    admission = Admission(Settings(max_in_flight_bytes=3200))
    everything = await admission.reserve(400)
    for _ in range(3):
        (await started(admission.reserve(None))).cancel()
    everything.release()
    assert (await started(admission.reserve(None))).done()


@on_a_loop
async def test_slow_cameras_leave_room_for_a_quick_one():
    settings, frame_bytes = Settings(), 84 * 8400 * 4
    admission = Admission(settings)
    slow = [await started(admission.reserve_next_frame(frame_bytes, 1)) for _ in range(settings.max_streams)]
    quick = await started(admission.reserve_next_frame(frame_bytes, 0.03))
    assert all(each.done() for each in slow)
    assert quick.result().size == frame_bytes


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
