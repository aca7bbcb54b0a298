import itertools

import pytest

from boxsieve import InvalidInput
from boxsieve_client import Client, ServiceError
from boxsieve_client.connection import retries
from tests.client.relay import Fault, running_relay
from tests.client.streams import assert_answers, asynchronous, blocking
from tests.frames import random_rows
from tests.servers import running_server, wait_until

FRAMES = [random_rows(seed=seed) for seed in range(30)]
LARGE = random_rows(1, 20_000)  # More than gRPC keeps for a retry by default.


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(retries, "_LONGEST_PAUSE_S", 0.02)
    monkeypatch.setitem(retries.RETRY_POLICY, "maxBackoff", "0.02s")


def status_of(call, *arguments):
    with pytest.raises(ServiceError) as caught:
        call(*arguments)
    return caught.value.code().name


def test_a_call_outlasts_passing_faults():
    faults = [Fault("UNAVAILABLE"), Fault("RESOURCE_EXHAUSTED"), Fault("CANCELLED")]
    with running_relay(faults) as relay, Client(relay.address, transport="inline") as client:
        assert_answers([client.postprocess(LARGE, "rows")], [LARGE])
    assert relay.call_count == 4


@pytest.mark.parametrize(
    ("fault", "retry", "call_count"),
    [
        (Fault("RESOURCE_EXHAUSTED"), True, 5),
        (Fault("RESOURCE_EXHAUSTED"), False, 1),
        (Fault("RESOURCE_EXHAUSTED", lasting=True), True, 1),
        (Fault("UNAUTHENTICATED"), True, 1),
    ],
)
def test_retries_are_bounded_and_keep_the_status(fault, retry, call_count):
    with running_relay(itertools.repeat(fault)) as relay:
        with Client(relay.address, retry=retry) as client:
            assert status_of(client.postprocess, FRAMES[0], "rows") == fault.status
        assert relay.call_count == call_count
        with blocking(relay.address, retry=retry) as stream:
            assert status_of(list, stream(FRAMES, "rows")) == fault.status
        assert relay.call_count == 2 * call_count
        with asynchronous(relay.address, retry=retry, transport="inline") as stream:
            assert status_of(list, stream([LARGE] * 8, "rows")) == fault.status


def test_a_stream_resumes_after_every_kind_of_cut(connect):
    cuts = [Fault(status, 3) for status in ("UNAVAILABLE", "INTERNAL", "CANCELLED", "OK")]
    outage = [Fault("UNAVAILABLE")] * 8
    with running_relay([*cuts, *outage, Fault("UNAVAILABLE", 16)]) as relay, connect(relay.address) as stream:
        answers = list(stream([*FRAMES[:5], None, *FRAMES[5:]], "rows", on_error="yield"))
    assert isinstance(answers.pop(5), InvalidInput)
    assert_answers(answers, FRAMES)


@pytest.mark.parametrize("settings", [{"timeout": 0.2}, {"retry": False}])
def test_a_stream_that_cannot_resume_first_gives_every_answer_that_was_sent(connect, settings):
    faults = itertools.chain([Fault("UNAVAILABLE", 6)], itertools.repeat(Fault("UNAVAILABLE")))
    frames = [random_rows(1, 5000, seed) for seed in range(30)]
    with running_relay(faults) as relay, connect(relay.address, **settings) as stream:
        answers = stream(frames, "rows", on_error="yield")
        assert_answers(itertools.islice(answers, 6), frames[:6])
        assert status_of(next, answers) == "UNAVAILABLE"


def test_closing_the_client_ends_a_stream(address):
    with Client(address) as client:
        answers = client.stream(itertools.repeat(FRAMES[0]), "rows")
        next(answers)
    assert status_of(list, answers) == "CANCELLED"


def test_streams_by_shared_memory_outlive_a_restart():
    settings = {"transport": "shared_memory"}
    with (
        running_server("--shared-memory") as old,
        blocking(old.address, **settings) as one,
        asynchronous(old.address, **settings) as other,
    ):
        streams = [each(FRAMES, "rows") for each in (one, other)]
        firsts = [list(itertools.islice(answers, 10)) for answers in streams]
        old.kill()
        with running_server("--shared-memory", port=old.port):
            for first, rest in zip(firsts, streams, strict=True):
                assert_answers([*first, *rest], FRAMES)


@pytest.mark.parametrize("spell", [list, ", ".join])
def test_replicas_are_called_in_turn_while_they_are_healthy(spell):
    def shares(client):
        one.call_count = other.call_count = 0
        for rows in FRAMES[:6]:
            client.postprocess(rows, "rows")
        return one.call_count, other.call_count

    with (
        running_relay() as one,
        running_relay() as other,
        Client(spell([one.address, f"localhost:{other.port}"])) as client,
    ):
        wait_until(lambda: shares(client) == (3, 3))
        one.set_health("NOT_SERVING")
        wait_until(lambda: shares(client) == (0, 6))


def test_a_dns_name_is_served_inline(address):
    with Client(f"dns:///localhost:{address.split(':')[1]}") as client:
        assert not client._session.transport.shares(LARGE)
        assert_answers([client.postprocess(LARGE, "rows")], [LARGE])
