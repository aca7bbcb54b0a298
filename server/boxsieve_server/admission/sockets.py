"""gRPC's sockets. It says nothing of a message until all of it has come, but Linux counts the bytes."""

import os
import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote

_BYTES_RECEIVED = struct.Struct("128xQ")  # tcpi_bytes_received, in struct tcp_info

Address = tuple[str, int]

_descriptors: dict[Address, int] = {}  # As of the last look at them all.


@lru_cache(4096)
def address_of(peer: str) -> Address:
    """From gRPC's name for a client, such as ipv4:10.0.0.1:4711 or ipv6:%5B::1%5D:4711."""
    host, _, port = unquote(peer).partition(":")[2].rpartition(":")
    return host.strip("[]").partition("%")[0], int(port or 0)


def received_bytes() -> dict[Address, int]:
    """What each open connection has received so far."""
    global _descriptors
    # The same address may also have a brief connection to the metrics port, so the busiest comes last.
    found = sorted(_counts(_open_descriptors()))
    _descriptors = {address: descriptor for _, address, descriptor in found}
    return {address: count for count, address, _ in found}


def received_from(client: Address) -> int:
    """0 if its connection has closed."""
    if (descriptor := _descriptors.get(client)) is not None:
        return sum(count for count, address, _ in _counts([descriptor]) if address == client)
    with suppress(OSError):  # No file descriptor is free.
        return received_bytes().get(client, 0)
    return 0


def disconnect(client: Address) -> None:
    for address, connection in _connections(_open_descriptors()):
        if address == client:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


def _open_descriptors() -> Iterable[int]:
    return map(int, os.listdir("/proc/self/fd"))


def _counts(descriptors: Iterable[int]) -> Iterator[tuple[int, Address, int]]:
    for address, connection in _connections(descriptors):
        with suppress(OSError, struct.error):
            info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_RECEIVED.size)
            yield _BYTES_RECEIVED.unpack(info)[0], address, connection.fileno()


def _connections(descriptors: Iterable[int]) -> Iterator[tuple[Address, socket.socket]]:
    for descriptor in descriptors:
        with suppress(OSError):  # It is no socket, or no longer connected.
            connection = socket.socket(fileno=descriptor)
            try:
                if connection.family in (socket.AF_INET, socket.AF_INET6):
                    host, port, *_ = connection.getpeername()
                    yield (host.removeprefix("::ffff:").partition("%")[0], port), connection
            finally:
                connection.detach()
