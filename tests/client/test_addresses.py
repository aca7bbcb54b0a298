import pytest

from boxsieve import InvalidInput
from boxsieve_client.connection.addresses import as_target


@pytest.mark.parametrize("address", ["34273", " 34273 ", ":34273", "localhost:1,34273"])
def test_a_port_alone_is_refused_without_a_lookup(address, monkeypatch):
    monkeypatch.delattr("socket.getaddrinfo")
    with pytest.raises(InvalidInput, match="write localhost:34273"):
        as_target(address)
