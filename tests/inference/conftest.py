import pytest
import tritonclient.grpc as triton

from tests.server.conftest import channel
from tests.servers import shared_server

__all__ = ["channel"]


@pytest.fixture(scope="module")
def client():
    with triton.InferenceServerClient(shared_server().address) as client:
        yield client
