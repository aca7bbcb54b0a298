"""A caller's address, or list of them, as a gRPC target."""

import re
import socket
from collections.abc import Sequence
from typing import NamedTuple

from boxsieve import InvalidInput
from boxsieve.engine import checks

Address = str | Sequence[str]

_EXPECTED = 'HOST:PORT, such as "localhost:50051", or a list of those'


class Target(NamedTuple):
    """`replicated` if it stands for several servers. `authority` replaces the one that gRPC would derive."""

    uri: str
    replicated: bool = False
    authority: str | None = None


def as_target(address: Address) -> Target:
    if isinstance(address, str) and address.startswith(("dns:", "ipv4:", "ipv6:", "unix:")):
        return Target(address, replicated=address.startswith("dns:/") or "," in address)
    entries = address.split(",") if isinstance(address, str) else address
    if not (checks.is_sequence(entries) and len(entries) and all(map(_could_be_an_address, entries))):
        raise checks.refuse("address", _EXPECTED, address)
    first, *others = entries = [entry.strip() for entry in entries]
    for entry in entries:
        # A resolver would read the number as an IPv4 address.
        if port := re.fullmatch(r":?([0-9]+)", entry):
            raise checks.refuse("address", "HOST:PORT", entry, f"for this machine, write localhost:{port[1]}")
    if not others:
        return Target(first)
    # gRPC takes a list only as numbers of one family. It dials an IPv4-mapped address over IPv4.
    return Target("ipv6:" + ",".join(map(_as_ipv6, entries)), replicated=True, authority=first)


def _could_be_an_address(entry: object) -> bool:
    return isinstance(entry, str) and bool(entry.strip()) and not re.match(r"\s*https?://", entry)


def _as_ipv6(entry: str) -> str:
    host, _, port = entry.rpartition(":")
    if not (host and re.fullmatch(r"[0-9]{1,5}", port) and int(port) < 2**16):
        raise checks.refuse("each address of a list", "HOST:PORT", entry)
    try:
        found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"cannot resolve the address {entry!r}: {error}") from None
    family, *_, place = min(found, key=lambda each: each[0] != socket.AF_INET)
    return f"[{'::ffff:' if family == socket.AF_INET else ''}{place[0]}]:{port}"
