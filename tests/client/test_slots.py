"""The shared memory that a client keeps."""

import asyncio
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from boxsieve_client import AsyncClient, Client, ServiceError
from boxsieve_client.transports import slots
from boxsieve_protos.rpc import SHARED_MEMORY_DIRECTORY
from tests.client.streams import assert_answers
from tests.frames import random_rows
from tests.servers import running_server, wait_until

ROWS = random_rows()
MIB = 2**20


def mapped_bytes():
    spans = re.findall(
        r"^(\w+)-(\w+) .*[:/]boxsieve-\w+ \(deleted\)", Path("/proc/self/maps").read_text(), re.M
    )
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


def test_a_second_writer_to_a_slot_is_an_error(address):
    with Client(address, transport="shared_memory") as client:
        client.postprocess(ROWS, "rows")
        [slot], methods = client._session._slots._idle_since, client._session.methods.unary
        send = methods["Postprocess"]
        methods["Postprocess"] = lambda *a, **k: (slot.fill(random_rows(seed=1)), send(*a, **k))[1]
        with pytest.raises(ServiceError, match="DATA_LOSS: another request has written"):
            client.postprocess(ROWS, "rows")
        assert_answers([client.postprocess(ROWS, "rows")], [ROWS])


def test_what_a_burst_leaves_is_bounded_by_bytes_and_then_by_age(address, monkeypatch):
    async def burst():
        async with AsyncClient(address, transport="shared_memory") as client:
            await asyncio.gather(
                *(client.postprocess(np.zeros((1, 40_000, 6), "f4"), "rows") for _ in range(12))
            )
            assert mapped_bytes() - before <= 3 * MIB
            await asyncio.to_thread(wait_until, lambda: mapped_bytes() <= before)

    monkeypatch.setattr(slots, "_MAX_IDLE_BYTES", 3 * MIB)
    monkeypatch.setattr(slots, "_MAX_IDLE_SECONDS", 0.3)
    before = mapped_bytes()
    asyncio.run(burst())


def test_a_client_that_is_killed_while_registering_leaves_no_file():
    program = """
import sys, numpy, boxsieve_client
client = boxsieve_client.Client(sys.argv[1], transport="shared_memory")
client.postprocess(numpy.zeros((1, 5, 6), "f4"), "rows")
"""
    with running_server("--shared-memory") as server:
        server.process.send_signal(signal.SIGSTOP)
        with subprocess.Popen([sys.executable, "-c", program, server.address]) as client:
            try:
                maps = Path(f"/proc/{client.pid}/maps")
                wait_until(
                    lambda: re.search(r"[:/]boxsieve-\w+( \(deleted\))?$", maps.read_text(), re.M), 100
                )
                assert str(SHARED_MEMORY_DIRECTORY) not in maps.read_text()
            finally:
                client.kill()
                server.process.send_signal(signal.SIGCONT)


def test_a_server_that_cannot_see_this_process_is_given_a_name(address, monkeypatch):
    monkeypatch.setattr(os, "getpid", lambda: 1)
    with Client(address, transport="shared_memory") as client:
        assert_answers([client.postprocess(ROWS, "rows")], [ROWS])
        assert f"{SHARED_MEMORY_DIRECTORY}/boxsieve-" in Path("/proc/self/maps").read_text()
