"""gRPC's sockets. It says nothing of a message until all of it has come, but Linux counts the bytes."""

import os
import socket
import struct
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote

_BYTES_RECEIVED = struct.Struct("128xQ")  # tcpi_bytes_received, in struct tcp_info

Address = tuple[str, int]


@lru_cache(4096)
def address_of(peer: str) -> Address:
    """From gRPC's name for a client, such as ipv4:10.0.0.1:4711 or ipv6:%5B::1%5D:4711."""
    host, _, port = unquote(peer).partition(":")[2].rpartition(":")
    return host.strip("[]").partition("%")[0], int(port or 0)


def received_bytes() -> dict[Address, int]:
    """What each open connection has received so far."""
    counts: dict[Address, int] = {}
    for address, connection in _connections():
        with suppress(OSError, struct.error):
            info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_RECEIVED.size)
            # The same address may also have a brief connection to the metrics port.
            counts[address] = max(counts.get(address, 0), *_BYTES_RECEIVED.unpack(info))
    return counts


def disconnect(clients: Container[Address]) -> None:
    for address, connection in _connections():
        if address in clients:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


def _connections() -> Iterator[tuple[Address, socket.socket]]:
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(OSError):  # It is no socket, or no longer connected.
            connection = socket.socket(fileno=int(descriptor))
            try:
                if connection.family in (socket.AF_INET, socket.AF_INET6):
                    host, port, *_ = connection.getpeername()
                    yield (host.removeprefix("::ffff:").partition("%")[0], port), connection
            finally:
                connection.detach()
