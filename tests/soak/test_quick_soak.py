import pytest

from tests.servers import running_server
from tests.soak.failover import fail_over
from tests.soak.flood import flood
from tests.soak.malformed import send_malformed
from tests.soak.overload import HEAVY_WORK, LARGE_BODY, SLOW_LOOP, overload
from tests.soak.processes import MIB, NGINX


@pytest.fixture(scope="module")
def server():
    with running_server("--max-in-flight-bytes", "16MiB", "--max-requests", 40) as server:
        yield server


@pytest.mark.parametrize("route", ["direct", "nginx"])
def test_no_answer_is_lost_when_one_replica_is_killed_and_one_drained(server, route):
    if route == "nginx" and not NGINX:
        pytest.skip("nginx is not installed")
    run = fail_over(server, 1500, behind_nginx=route == "nginx")
    assert run.passed, run


def test_malformed_requests_are_each_refused(server):
    assert send_malformed(server, 400) == {"refused": 400}


def test_overload_is_shed_and_the_tester_counts_it(server):
    _, tally = overload(server, HEAVY_WORK, seconds=1, multiple=5)
    assert set(tally.errors) - {"NOT_SENT"} == {"RESOURCE_EXHAUSTED"}  # NOT_SENT is the tester running late.
    assert len(tally.latency) > 0


def test_a_saturated_event_loop_sheds_too():
    with running_server("--max-requests", 32, program=["-c", SLOW_LOOP]) as server:
        _, tally = overload(server, LARGE_BODY, seconds=2, multiple=3)
    assert set(tally.errors) - {"NOT_SENT"} == {"RESOURCE_EXHAUSTED"}  # NOT_SENT is the tester running late.
    assert len(tally.latency) > 0


def test_a_flood_is_not_held_in_memory_all_at_once(server):
    client_count, request_bytes = 12, 24 * MIB
    statuses, rise = flood(server, client_count, request_bytes)
    assert statuses["OK"] > 0
    assert set(statuses) <= {"OK", "RESOURCE_EXHAUSTED"}
    assert rise < client_count * request_bytes * 0.7
