"""The loops against a stand-in server. Times have lower bounds only, so a busy machine passes too."""

import asyncio
import pickle
import time

import numpy as np
import pytest

from boxsieve_client.load.pacing import StageRun
from boxsieve_client.load.stages import Stage
from boxsieve_client.load.tally import Durations, Outcome, Tally


class Server:
    def __init__(self, delay=lambda number: 0.002, status=lambda number: "OK"):
        self.delay, self.status = delay, status
        self.arrivals, self.in_flight, self.most_in_flight = [], 0, 0

    async def send(self):
        number = len(self.arrivals)
        self.arrivals.append(time.monotonic())
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        await asyncio.sleep(self.delay(number))
        self.in_flight -= 1
        return Outcome(time.monotonic(), self.status(number), f"request {number}", 0.0005, 0.001)


def run(send, start=None, **fields):
    stage = Stage(**{"warm_up_s": 0, "duration_s": 0.2} | fields)
    return asyncio.run(StageRun(stage, send, start or time.monotonic()).run())


def test_a_closed_loop_holds_its_concurrency_and_counts_each_status():
    server = Server(status=lambda number: "UNAVAILABLE" if number % 10 == 3 else "OK")
    tally = run(server.send, in_flight=4, request_count=50)
    assert (len(server.arrivals), server.most_in_flight) == (50, 4)
    assert (len(tally.latency), tally.errors) == (45, {"UNAVAILABLE": 5})
    assert tally.messages == {"UNAVAILABLE": "request 3"}
    assert tally.throughput == pytest.approx(45 / tally.elapsed_s)
    assert tally.latency.milliseconds()["p50"] >= 2
    assert (tally.queue.milliseconds()["p50"], tally.compute.milliseconds()["p50"]) == (0.5, 1)


def test_an_open_loop_sends_on_schedule_without_waiting_for_answers():
    server, start = Server(delay=lambda number: 0.3), time.monotonic()
    tally = run(server.send, start, in_flight=100, rate=100, duration_s=0.195)
    assert len(server.arrivals) == len(tally.latency) == 20
    assert server.most_in_flight > 1
    assert all(arrival >= start + number / 100 - 1e-6 for number, arrival in enumerate(server.arrivals))
    assert tally.throughput == 0  # every answer came after the window closed


def test_a_stall_is_charged_to_every_request_that_it_delayed():
    server = Server(delay=lambda number: 0.3 if number == 0 else 0)
    tally = run(server.send, in_flight=1, rate=100, request_count=20)
    assert tally.latency.milliseconds()["p50"] >= 195
    assert tally.held_count == 19
    assert len(tally.send_lag) == 1  # the wait was the server's doing, not the tester's


def test_a_stall_in_the_tester_shows_as_send_lag():
    async def blocking():
        time.sleep(0.02)
        return Outcome(time.monotonic())

    tally = run(blocking, in_flight=100, rate=200, request_count=10)
    assert tally.send_lag.milliseconds()["max"] >= 100
    assert tally.held_count == 0


def test_what_an_overloaded_run_never_sent_is_an_error(monkeypatch):
    monkeypatch.setattr("boxsieve_client.load.pacing._CATCH_UP_S", 0)
    tally = run(Server(delay=lambda number: 0.05).send, in_flight=1, rate=200, duration_s=0.0975)
    assert tally.request_count == 20
    assert tally.errors["NOT_SENT"] >= 18


def test_a_backlog_from_the_warm_up_is_dropped():
    server = Server(delay=lambda number: 0.05)
    tally = run(server.send, in_flight=1, rate=1000, warm_up_s=0.1, request_count=2)
    assert len(tally.latency) == 2
    assert len(server.arrivals) <= 5


def test_the_warm_up_is_not_counted_but_for_a_wrong_answer():
    server = Server(status=lambda number: {0: "UNAVAILABLE", 1: "WRONG_ANSWER"}.get(number, "OK"))
    tally = run(server.send, in_flight=3, warm_up_s=0.5, request_count=5)
    assert len(server.arrivals) >= 8
    assert (len(tally.latency), tally.errors) == (5, {"WRONG_ANSWER": 1})


def test_poisson_arrivals_have_the_rate_and_uneven_gaps():
    stage = Stage(in_flight=1, rate=1000, poisson=True, warm_up_s=0, duration_s=10)
    gaps = np.diff(list(StageRun(stage, None, 0)._schedule(1000)))
    assert (gaps.mean(), gaps.std()) == pytest.approx((0.001, 0.001), rel=0.05)


def test_workers_share_a_stage_exactly():
    shares = Stage(in_flight=7, rate=90, warm_up_s=0, duration_s=1, request_count=100).split(3)
    assert [(share.in_flight, share.rate, share.request_count) for share in shares] == [
        (3, 30, 34),
        (2, 30, 33),
        (2, 30, 33),
    ]
    assert [share.phase_s for share in shares] == [0, 1 / 90, 2 / 90]
    assert len(Stage(in_flight=2, warm_up_s=0, duration_s=1).split(3)) == 2


def test_percentiles_of_joined_workers_are_those_of_all_their_requests():
    seconds, joined = np.random.default_rng(0).lognormal(-5, 1, 6000), Tally()
    for part in np.split(np.sort(seconds), [1000, 1000]):
        tally = Tally(throughput=len(part) / 2, elapsed_s=2)
        for value in part:
            tally.record(0, Outcome(value))
        joined.add(pickle.loads(pickle.dumps(tally)))
    expected = np.sort(seconds * 1e3)[np.array([3000, 5400, 5940, 5994, 6000]) - 1].tolist()
    found = joined.latency.milliseconds()
    assert [found[name] for name in ("p50", "p90", "p99", "p99.9", "max")] == pytest.approx(
        expected, rel=0.002
    )
    assert found["mean"] == pytest.approx(seconds.mean() * 1e3, abs=0.001)
    assert joined.throughput == 3000
    assert Durations().milliseconds() is None
