import asyncio
from functools import wraps

import pytest

from boxsieve_server.admission.budget import Budget, Share
from boxsieve_server.admission.control import Admission
from boxsieve_server.admission.pacing import ReadPacer
from boxsieve_server.admission.sockets import address_of
from boxsieve_server.config.settings import Settings
from boxsieve_server.counters import SharedCounters
from boxsieve_server.errors import NotServing, OverLimit, TooLarge

MIB = 2**20


def on_a_loop(test):
    return wraps(test)(lambda **cases: asyncio.run(test(**cases)))


async def started(awaitable):
    task = asyncio.ensure_future(awaitable)
    await settle()
    return task


async def settle():
    for _ in range(3):
        await asyncio.sleep(0)


async def reserving(budget, *sizes):
    shares = [Share() for _ in sizes]
    waits = [await started(budget.reserve(*pair)) for pair in zip(shares, sizes, strict=True)]
    return shares, waits


def holding(budget, size):
    budget.resize(share := Share(), size)
    return share


def granted(waits):
    return [wait.done() for wait in waits]


@on_a_loop
async def test_a_reservation_waits_only_for_its_like():
    budget = Budget(1024 * MIB)
    shares, waits = await reserving(budget, *[172 * MIB] * 4, 60 * MIB, 3 * MIB)
    assert granted(waits) == [True, True, False, False, True, True]
    budget.resize(shares[1], 0)
    await settle()
    assert granted(waits[2:4]) == [True, False]


@on_a_loop
async def test_no_reservations_keep_a_small_body_waiting():
    budget = Budget(128 * MIB)
    await reserving(budget, *[size * MIB for size in range(192, 4, -1) for _ in range(2)])
    assert budget.held > budget.limit
    assert granted((await reserving(budget, 0, 3 * MIB))[1]) == [True, True]
    assert not budget.has_no_room_for(holding(budget, 3 * MIB))


@on_a_loop
async def test_the_largest_request_does_not_wait_for_an_idle_server():
    budget = Budget(128 * MIB)
    assert granted((await reserving(budget, 10 * MIB, 192 * MIB))[1]) == [True, True]
    with pytest.raises(TooLarge, match="raise --max-in-flight-bytes"):
        await budget.reserve(Share(), 193 * MIB)


@on_a_loop
async def test_unreserved_bodies_do_not_grow_past_the_memory_together():
    budget = Budget(128 * MIB)
    first, second = holding(budget, 70 * MIB), holding(budget, 70 * MIB)
    with pytest.raises(OverLimit, match="retry later"):
        await budget.reserve(first, 190 * MIB)
    budget.resize(first, 0)
    await budget.reserve(second, 190 * MIB)


@pytest.mark.parametrize(
    ("given", "worker_mib", "request_mib"),
    [
        ({}, 2048, 256),
        ({"workers": 8}, 2048, 256),
        ({"max_message_bytes": "1GiB"}, 4096, 1024),
        ({"workers": 8, "max_in_flight_bytes": "2GiB"}, 256, 64),
    ],
)
def test_each_worker_has_room_for_the_largest_request(given, worker_mib, request_mib):
    settings = Settings(**given)
    assert (settings.worker_bytes, settings.largest_request) == (worker_mib * MIB, request_mib * MIB)


@pytest.mark.parametrize("given", [{}, {"workers": 2}, {"workers": 8, "max_result_bytes": "1GiB"}])
def test_the_default_memory_holds_the_largest_result_beside_the_largest_body(given):
    settings = Settings(**given)
    needed = settings.max_message_bytes + 4 * settings.max_result_bytes
    assert needed < Budget(settings.worker_bytes // 2).most


@on_a_loop
async def test_requests_that_hold_memory_and_need_more_do_not_wait_for_each_other():
    budget = Budget(1024 * MIB)
    shares, _ = await reserving(budget, 100 * MIB, 100 * MIB)
    waits = [await started(budget.reserve(share, 900 * MIB)) for share in shares]
    assert granted(waits) == [True, False]
    budget.resize(shares[0], 0)
    await waits[1]


@on_a_loop
async def test_small_bodies_wait_while_small_ones_fill_the_budget():
    budget = Budget(32 * MIB)
    shares = [holding(budget, MIB) for _ in range(32)]
    _, waits = await reserving(budget, 0)
    assert granted(waits) == [False]
    budget.resize(shares[0], 0)
    await waits[0]


@on_a_loop
async def test_a_cancelled_waiter_holds_nothing_and_blocks_nobody():
    budget = Budget(128 * MIB)
    shares, waits = await reserving(budget, *[100 * MIB] * 4)
    waits[1].cancel()
    budget.resize(shares[0], 0)
    waits[2].cancel()  # Just as it is granted.
    budget.resize(shares[2], 0)
    await waits[3]
    assert budget.held == 100 * MIB


def test_a_large_body_without_a_reservation_must_leave_room_for_its_copies_or_be_alone():
    budget = Budget(128 * MIB)
    first = holding(budget, 200 * MIB)
    assert not budget.has_no_room_for(first)
    budget.resize(first, 60 * MIB)
    second = holding(budget, 10 * MIB)
    assert (budget.has_no_room_for(first), budget.has_no_room_for(second)) == (True, False)


@pytest.mark.parametrize(
    ("peer", "host"),
    [
        ("ipv4:10.0.0.1:47", "10.0.0.1"),
        ("ipv6:%5B::1%5D:47", "::1"),
        ("ipv6:%5Bfe80::1%25eth0%5D:47", "fe80::1"),
    ],
)
def test_a_peer_is_read_as_its_socket_names_it(peer, host):
    assert address_of(peer) == (host, 47)


@on_a_loop
async def test_calls_enter_only_while_open_and_within_their_limit():
    admission = Admission(Settings(max_requests=1), SharedCounters())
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
