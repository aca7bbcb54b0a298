"""The connection to a server, and its methods as calls from bytes to bytes."""

from typing import Any

from boxsieve import checks
from boxsieve_protos.rpc import REQUEST_BYTES_KEY, SERVICE

CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", -1),  # The server limits results; gRPC's default is 4 MiB.
    ("grpc.use_local_subchannel_pool", 1),  # A connection per client, not one per process.
)


def check_address(address: str) -> str:
    if not isinstance(address, str) or not address or address.startswith(("http://", "https://")):
        raise checks.refuse("address", 'HOST:PORT, such as "localhost:50051"', address)
    return address


def size_metadata(body: bytes) -> tuple[tuple[str, str], ...]:
    return ((REQUEST_BYTES_KEY, str(len(body))),)


class Methods:
    """Of a blocking or an asyncio channel."""

    def __init__(self, channel: Any) -> None:
        self.channel = channel
        self.unary = {
            name: channel.unary_unary(f"/{SERVICE}/{name}")
            for name in ("Postprocess", "RunOperator", "Merge", "GetServerInfo")
        }
        self.stream = channel.stream_stream(f"/{SERVICE}/PostprocessStream")
        self.register_region = channel.unary_stream(f"/{SERVICE}/RegisterRegion")
