"""The gRPC server's transport: its options, its port and its certificates."""

import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import grpc

from boxsieve_server.config.security import Certificates
from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import CannotStart


def transport_options(settings: Settings) -> list[tuple[str, int]]:
    age = settings.connection_age_seconds
    return [
        # A client looks its servers up again only when a connection ends. Open calls run on to their end.
        *([("grpc.max_connection_age_ms", round(age * 1000))] if age else []),
        ("grpc.max_receive_message_length", settings.largest_request),
        # gRPC would unpack a small body into a thousand times its size, unasked, on the event loop.
        *([] if settings.compression else [("grpc.compression_enabled_algorithms_bitset", 1)]),
        ("grpc.so_reuseport", int(settings.workers > 1)),  # Or a second server takes the port without a word.
        # Left to grow, the window buffers whole bodies of waiting calls.
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.lookahead_bytes", int(settings.window_bytes)),
        ("grpc.http2.max_frame_size", 4 * 2**20),
        # A client that has vanished without a word gives back its streams and regions within 80 s.
        ("grpc.keepalive_time_ms", 60_000),
        ("grpc.keepalive_timeout_ms", 20_000),
        ("grpc.http2.ping_timeout_ms", 20_000),
        ("grpc.http2.max_pings_without_data", 0),
        # By default a client that pings an idle stream more often than every 5 minutes is cut off.
        ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
        ("grpc.keepalive_permit_without_calls", 1),
    ]


def _address_of(settings: Settings, port: int) -> str:
    is_bare_ipv6 = ":" in settings.host and not settings.host.startswith("[")
    return f"[{settings.host}]:{port}" if is_bare_ipv6 else f"{settings.host}:{port}"


def _cannot_listen(settings: Settings) -> CannotStart:
    return CannotStart(
        f"cannot listen on {_address_of(settings, settings.port)}: the port is in use, or the host is not an "
        "address of this machine; change --port or --host"
    )


@contextmanager
def reserved_port(settings: Settings) -> Iterator[int]:
    """Keep a port for workers to share, and yield its number."""
    with ExitStack() as sockets:
        try:
            family, *_, address = socket.getaddrinfo(settings.host.strip("[]"), settings.port)[0]
            holder = sockets.enter_context(socket.socket(family))
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(address)
            # Until a worker listens, another server could bind that too. Only one can have its UDP twin.
            sockets.enter_context(socket.socket(family, socket.SOCK_DGRAM)).bind(holder.getsockname())
        except OSError:
            raise _cannot_listen(settings) from None
        yield holder.getsockname()[1]


def bind(server: grpc.aio.Server, settings: Settings, certificates: Callable[[], Certificates | None]) -> str:
    """Returns the address. Each handshake uses the certificates of that moment."""
    address = _address_of(settings, settings.port)
    try:
        if first := certificates():
            port = server.add_secure_port(address, _renewing_credentials(first, certificates))
        else:
            port = server.add_insecure_port(address)
    except RuntimeError:
        raise _cannot_listen(settings) from None
    return _address_of(settings, port)


def _renewing_credentials(
    in_use: Certificates, current: Callable[[], Certificates | None]
) -> grpc.ServerCredentials:
    def configuration() -> grpc.ServerCertificateConfiguration:
        return grpc.ssl_server_certificate_configuration([(in_use.key, in_use.chain)], in_use.client_ca)

    def if_renewed() -> grpc.ServerCertificateConfiguration | None:
        nonlocal in_use
        before, in_use = in_use, current() or in_use
        return None if in_use == before else configuration()

    return grpc.dynamic_ssl_server_credentials(configuration(), if_renewed, in_use.client_ca is not None)  # type: ignore[arg-type]
