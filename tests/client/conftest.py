import pytest

from boxsieve_client import Client
from tests.servers import shared_server


@pytest.fixture(scope="module")
def address():
    return shared_server().address


@pytest.fixture(scope="module")
def client(address):
    with Client(address) as client:
        yield client
