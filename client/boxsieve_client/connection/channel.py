"""The connection to a server or its replicas, and their methods as calls from bytes to bytes."""

import json
from typing import Any

import grpc

from boxsieve_client.connection.addresses import Address, as_target
from boxsieve_client.connection.credentials import Tls, as_tls, channel_credentials, token_metadata
from boxsieve_client.connection.retries import RETRY_POLICY, RETRY_THROTTLING
from boxsieve_protos.rpc import REQUEST_BYTES_KEY, SERVICE

Metadata = tuple[tuple[str, str], ...]

CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", -1),  # The server limits results; gRPC's default is 4 MiB.
    ("grpc.use_local_subchannel_pool", 1),  # A connection per client, not one per process.
    ("grpc.per_rpc_retry_buffer_size", 2**31 - 1),  # Otherwise no request above 256 KiB is retried.
    # While a call is open, a server that has vanished without a word is noticed within 40 s.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    # gRPC's own pauses grow to two minutes, long after a server is back.
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2_000),
    ("grpc.dns_min_time_between_resolutions_ms", 2_000),
)

_UNARY_METHODS = ("Postprocess", "RunOperator", "Merge", "GetServerInfo")


def size_metadata(body: bytes) -> Metadata:
    return ((REQUEST_BYTES_KEY, str(len(body))),)


class Methods:
    """Of a blocking or an asyncio channel."""

    def __init__(self, channel: Any) -> None:
        self.channel = channel
        self.unary = {name: channel.unary_unary(f"/{SERVICE}/{name}") for name in _UNARY_METHODS}
        self.stream = channel.stream_stream(f"/{SERVICE}/PostprocessStream")
        self.register_region = channel.unary_stream(f"/{SERVICE}/RegisterRegion")


class Endpoint:
    """Where and how to connect, checked once."""

    def __init__(self, address: Address, tls: Tls | bool | None, token: str | None, retry: bool) -> None:
        self.target = as_target(address)
        self.retry = retry
        self.identity = token_metadata(token)
        tls = as_tls(tls)
        self._credentials = channel_credentials(tls) if tls else None
        config = _service_config(self.target.replicated, retry)
        self._options = [*CHANNEL_OPTIONS, ("grpc.service_config", config)]
        if authority := (tls and tls.server_name) or self.target.authority:
            self._options.append(("grpc.default_authority", authority))

    def connect(self, api: Any = grpc) -> Methods:
        """`api` is `grpc` or `grpc.aio`."""
        if self._credentials is None:
            return Methods(api.insecure_channel(self.target.uri, self._options))
        return Methods(api.secure_channel(self.target.uri, self._credentials, self._options))

    def metadata(self, body: bytes) -> Metadata:
        return size_metadata(body) + self.identity


def _service_config(replicated: bool, retry: bool) -> str:
    config: dict[str, Any] = {"loadBalancingConfig": [{"round_robin": {}}]}
    if replicated:  # Through a proxy, the health of one replica would be taken for that of all.
        config["healthCheckConfig"] = {"serviceName": SERVICE}
    if retry:
        names = [{"service": SERVICE, "method": method} for method in _UNARY_METHODS]
        config["methodConfig"] = [{"name": names, "retryPolicy": RETRY_POLICY}]
        config["retryThrottling"] = RETRY_THROTTLING
    return json.dumps(config)
