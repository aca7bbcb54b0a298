import grpc
import pytest
import tritonclient.grpc as triton

from tests.servers import shared_server


@pytest.fixture(scope="module")
def client():
    with triton.InferenceServerClient(shared_server().address) as client:
        yield client


@pytest.fixture(scope="module")
def channel():
    with grpc.insecure_channel(shared_server().address) as channel:
        yield channel
