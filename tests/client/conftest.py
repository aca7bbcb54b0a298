import pytest

from boxsieve_client import Client
from tests.client.streams import asynchronous, blocking
from tests.servers import shared_server


@pytest.fixture(scope="module")
def address():
    return shared_server().address


@pytest.fixture(scope="module")
def client(address):
    with Client(address) as client:
        yield client


@pytest.fixture(params=[blocking, asynchronous])
def connect(request):
    return request.param
