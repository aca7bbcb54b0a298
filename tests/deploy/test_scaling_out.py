import itertools

from boxsieve_client import Client
from tests.client.streams import assert_answers
from tests.deploy.name_server import running_name_server
from tests.frames import random_rows
from tests.servers import running_server, wait_until

FRAMES = [random_rows(1, 50, seed) for seed in range(30)]


def test_a_running_client_finds_an_added_replica_and_its_stream_goes_on():
    def new_replica_is_called():
        assert_answers([client.postprocess(FRAMES[0], "rows")], FRAMES[:1])
        return "answered" in new.log

    addresses = ["127.0.0.1"]
    with (
        running_server("--connection-age-seconds", 0.5) as old,
        running_server("--host", "127.0.0.2", "--log-requests", "all", port=old.port) as new,
        running_name_server(addresses) as names,
        Client(f"dns://{names}/boxsieve.test.:{old.port}", retry=False) as client,
    ):
        stream = client.stream(FRAMES, "rows")
        first_answers = list(itertools.islice(stream, 2))
        assert not new_replica_is_called()
        addresses.append("127.0.0.2")
        wait_until(new_replica_is_called)
        assert_answers([*first_answers, *stream], FRAMES)


def test_a_long_stream_spreads_to_an_added_replica():
    addresses, flags = ["127.0.0.1"], ["--connection-age-seconds", 0.3]
    with (
        running_server(*flags) as old,
        running_server(*flags, "--host", "127.0.0.2", "--log-requests", "all", port=old.port) as new,
        running_name_server(addresses) as names,
        Client(f"dns://{names}/boxsieve.test.:{old.port}", retry=False) as client,
    ):
        stream = client.stream(itertools.cycle(FRAMES), "rows")
        assert_answers(itertools.islice(stream, len(FRAMES)), FRAMES)
        addresses.append("127.0.0.2")
        wait_until(
            lambda: assert_answers(itertools.islice(stream, len(FRAMES)), FRAMES) or "answered" in new.log
        )
