import asyncio
import itertools
import time

import pytest

from boxsieve_client.load.calls import Caller
from boxsieve_client.load.pacing import StageRun
from boxsieve_client.load.stages import Stage
from tests.servers import GATED, running_server
from tests.soak import limits
from tests.soak.failover import fail_over
from tests.soak.flood import flood
from tests.soak.interference import keep_quiet, live_camera
from tests.soak.malformed import send_malformed
from tests.soak.overload import HEAVY_WORK, workload_of
from tests.soak.processes import MIB, NGINX
from tests.soak.upheaval import kill_and_reload


@pytest.fixture(scope="module")
def server():
    with running_server("--max-in-flight-bytes", "128MiB", "--max-requests", 40) as server:
        yield server


@pytest.mark.parametrize("route", ["direct", "nginx"])
def test_no_answer_is_lost_when_one_replica_is_killed_and_one_drained(server, route):
    if route == "nginx" and not NGINX:
        pytest.skip("nginx is not installed")
    run = fail_over(server, 1500, behind_nginx=route == "nginx")
    assert run.passed, run


def test_malformed_requests_are_each_refused(server):
    assert send_malformed(server, 400) == {"refused": 400}


def test_no_answer_is_lost_or_stale_when_a_worker_is_killed_and_the_models_reloaded():
    outcomes, by_model, status = kill_and_reload(1500)
    assert (outcomes, set(by_model), status) == ({"right": 1500}, {"right"}, 0)


def test_a_live_stream_and_quiet_ones_are_all_answered():
    with running_server() as server, live_camera(server):
        assert keep_quiet(server, 12, period_s=0.2, burst_count=2) == 48


def test_overload_is_shed_and_the_tester_counts_it():
    """The server computes nothing until all that it has no room for have been refused."""

    async def offer():
        async def send():
            outcome = await caller.send()
            if next(finished) == 12:
                server.process.stdin.close()
            return outcome

        finished = itertools.count(1)
        async with Caller(workload_of(server, HEAVY_WORK)) as caller:
            stage = Stage(warm_up_s=0, duration_s=0, request_count=20, in_flight=20)
            return await StageRun(stage, send, time.monotonic()).run()

    with running_server("--max-requests", 8, program=GATED) as server:
        tally = asyncio.run(offer())
    assert (tally.errors, len(tally.latency)) == ({"RESOURCE_EXHAUSTED": 12}, 8)


@pytest.fixture(scope="module")
def limited():
    with limits.limited_server("--max-in-flight-bytes", "128MiB", "--max-result-bytes", "16MiB") as server:
        yield server


@pytest.mark.parametrize("kind", limits.KINDS, ids=lambda kind: kind.__name__)
def test_callers_past_a_limit_are_told_so_and_stay_within_the_memory(limited, kind):
    callers = kind(scale=16)
    outcomes, _, rise = limits.run(limited, callers)
    assert set(outcomes) <= set(callers.outcomes)
    assert rise <= 128 * MIB


def test_a_flood_is_not_held_in_memory_all_at_once(server):
    client_count, request_bytes = 12, 24 * MIB
    statuses, rise = flood(server, client_count, request_bytes)
    assert statuses["OK"] > 0
    assert set(statuses) <= {"OK", "RESOURCE_EXHAUSTED"}
    assert rise <= 128 * MIB
