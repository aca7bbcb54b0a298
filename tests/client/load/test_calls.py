import asyncio
import signal
from dataclasses import replace

import numpy as np
import pytest

from boxsieve import Head, Options
from boxsieve_client.load.calls import Caller, Workload
from tests.servers import running_server

FRAME = {"output": np.array([[[0, 0, 9, 9, 0.9, 0]]], np.float32)}
WORK = Workload(
    client_arguments={},
    head=Head("rows"),
    model=None,
    options=Options(),
    frames=[FRAME],
    expected=None,
    stream_count=0,
)


async def statuses(caller, count):
    return [outcome.status for outcome in await asyncio.gather(*(caller.send() for _ in range(count)))]


@pytest.mark.parametrize("stream_count", [0, 1])
def test_every_request_gets_its_own_status_when_the_server_stalls_and_dies(stream_count):
    async def scenario(server):
        arguments = {"address": server.address, "transport": "inline", "timeout": 1.5, "retry": False}
        frames = [FRAME, {"output": FRAME["output"][..., :3]}]
        work = replace(WORK, client_arguments=arguments, frames=frames, stream_count=stream_count)
        async with Caller(work) as caller:
            assert await statuses(caller, 4) == ["OK", "INVALID_ARGUMENT"] * 2
            server.process.send_signal(signal.SIGSTOP)
            assert await statuses(caller, 3) == ["DEADLINE_EXCEEDED"] * 3
            server.process.send_signal(signal.SIGCONT)
            assert await statuses(caller, 2) == ["INVALID_ARGUMENT", "OK"]
            server.kill()
            assert await statuses(caller, 3) + await statuses(caller, 3) == ["UNAVAILABLE"] * 6

    with running_server() as server:
        asyncio.run(scenario(server))
