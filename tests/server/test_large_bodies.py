"""Large bodies that arrive at the same time."""

import asyncio
import threading

import numpy as np
import pytest

from boxsieve_server.admission.copying import read_body
from tests.servers import running_server
from tests.soak import limits
from tests.soak.processes import MIB


async def _grpc_read(last_step):
    await asyncio.sleep(0.001)
    return last_step()


async def _read(size, last_step):
    return await read_body(_grpc_read(last_step), lambda: size)


def test_a_small_body_does_not_wait_for_a_copy_and_a_cancelled_read_still_takes_its_body():
    async def read_three():
        gate, taken = threading.Event(), asyncio.Event()
        loop = asyncio.get_running_loop()
        slow = asyncio.create_task(_read(MIB, lambda: gate.wait(20)))
        cancelled = asyncio.create_task(_read(MIB, lambda: loop.call_soon_threadsafe(taken.set)))
        await asyncio.sleep(0)
        await asyncio.sleep(0.01)
        assert await _read(None, lambda: "small") == "small"
        cancelled.cancel()
        await asyncio.wait([cancelled])
        assert not taken.is_set()
        gate.set()
        assert await slow
        await asyncio.wait_for(taken.wait(), 20)

    asyncio.run(read_three())


def test_a_copy_that_fails_or_has_no_memory_holds_up_no_other(monkeypatch):
    async def read_two():
        with pytest.raises(ZeroDivisionError):
            await _read(MIB, lambda: 1 / 0)
        monkeypatch.setattr(np, "ones", lambda *_: bytes(2**62))
        return await _read(MIB, lambda: "body")

    assert asyncio.run(read_two()) == "body"


def test_requests_that_grow_when_parsed_wait_for_room():
    callers = limits.many_photos(scale=16)._replace(count=12)
    with running_server("--max-in-flight-bytes", "32MiB") as server:
        assert limits.run(server, callers)[0] == {"OK": 12}
