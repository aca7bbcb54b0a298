import grpc
import pytest
from grpc_health.v1.health_pb2_grpc import HealthStub

from boxsieve_client import Client
from boxsieve_protos.v1.postprocess_pb2_grpc import PostprocessServiceStub
from tests.servers import shared_server


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def server(request):
    return shared_server(request.param)


@pytest.fixture(scope="module")
def client(server):
    """Inline, so that the server's own filter does the work."""
    with Client(server.address, transport="inline", timeout=None) as client:
        yield client


@pytest.fixture(scope="module")
def channel():
    with grpc.insecure_channel(shared_server().address) as channel:
        yield channel


@pytest.fixture(scope="module")
def stub(channel):
    """The generated stub, as a client in any language would have."""
    return PostprocessServiceStub(channel)


@pytest.fixture
def connect():
    """Gives a server's service stub and health stub, on a connection of their own."""
    channels = []

    def connect(server, options=()):
        channels.append(
            grpc.insecure_channel(server.address, [("grpc.use_local_subchannel_pool", 1), *options])
        )
        return PostprocessServiceStub(channels[-1]), HealthStub(channels[-1])

    yield connect
    for channel in channels:
        channel.close()
