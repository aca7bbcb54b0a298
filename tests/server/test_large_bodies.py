"""Large bodies that arrive at the same time."""

import asyncio

from boxsieve_server.admission.budget import Budget, Share
from boxsieve_server.admission.copying import BodyReader
from tests.servers import running_server
from tests.soak import limits
from tests.soak.processes import MIB


async def _arrive_together(sizes, cancelled=()):
    """The order of the copies, and of a callback that the first one schedules."""
    loop, budget, events = asyncio.get_running_loop(), Budget(64 * MIB), []
    reader = BodyReader(budget)

    async def grpc_read(arrival, size):
        await arrival
        if not events:
            loop.call_soon(events.append, "other work")
        events.append(size)
        return size

    async def read(arrival, size):
        budget.resize(share := Share(), size)
        return await reader.read(grpc_read(arrival, size), share)

    arrivals = [loop.create_future() for _ in sizes]
    tasks = [asyncio.create_task(read(*each)) for each in zip(arrivals, sizes, strict=True)]
    await asyncio.sleep(0)
    for arrival in arrivals:
        arrival.set_result(None)
    await asyncio.sleep(0)
    for position in cancelled:
        tasks[position].cancel()
    assert await tasks[-1] == sizes[-1]
    return events


def test_other_work_runs_between_the_copies_of_large_bodies():
    assert asyncio.run(_arrive_together([8 * MIB, 9 * MIB])) == [8 * MIB, "other work", 9 * MIB]


def test_a_small_body_does_not_wait_for_the_copies():
    assert asyncio.run(_arrive_together([8 * MIB, 100, 9 * MIB])) == [100, "other work", 8 * MIB, 9 * MIB]


def test_a_cancelled_read_still_takes_its_body_from_grpc():
    assert 8 * MIB in asyncio.run(_arrive_together([8 * MIB, 9 * MIB], cancelled=[0]))


def test_requests_that_grow_when_parsed_wait_for_room():
    callers = limits.many_photos(scale=16)._replace(count=12)
    with running_server("--max-in-flight-bytes", "32MiB") as server:
        assert limits.run(server, callers)[0] == {"OK": 12}
