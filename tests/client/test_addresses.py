import pytest

from boxsieve import InvalidInput
from boxsieve_client import Client
from boxsieve_client.connection.addresses import as_target


@pytest.mark.parametrize("address", ["34273", " 34273 ", ":34273", "localhost:1,34273"])
def test_a_port_alone_is_refused_without_a_lookup(address, monkeypatch):
    monkeypatch.delattr("socket.getaddrinfo")
    with pytest.raises(InvalidInput, match="write localhost:34273"):
        as_target(address)


@pytest.mark.parametrize(
    ("address", "transport", "message"),
    [
        ([], "auto", "or a list"),
        ("127.0.0.1:1,", "auto", "or a list"),
        (["127.0.0.1:1", 2], "auto", "or a list"),
        (["127.0.0.1:1", "127.0.0.1"], "auto", "must be HOST:PORT"),
        (["127.0.0.1:1", "127.0.0.1:2"], "shared_memory", "one server"),
    ],
)
def test_a_bad_list_of_addresses_is_refused(address, transport, message):
    with pytest.raises(InvalidInput, match=message):
        Client(address, transport=transport)
