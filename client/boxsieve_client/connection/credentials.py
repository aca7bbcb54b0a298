"""What a client trusts, and what it presents: TLS files and a bearer token."""

import codecs
import os
import re
import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc

from boxsieve import InvalidInput
from boxsieve.engine import checks

FileName = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Tls:
    """How a client secures its connection. Each file is PEM, and is read when the client is made.

    Attributes:
        ca: The authorities that may vouch for the server. Unset, those of the system.
        cert, key: The client's own certificate and unencrypted key, for mutual TLS.
        server_name: The name on the server's certificate, where it is not the address's host.
    """

    ca: FileName | None = None
    cert: FileName | None = None
    key: FileName | None = None
    server_name: str | None = None


def as_tls(tls: Tls | bool | None) -> Tls | None:
    if tls is None or isinstance(tls, bool):
        return Tls() if tls else None
    if not isinstance(tls, Tls):
        raise checks.refuse("tls", 'True, or such as Tls(ca="ca.pem")', type(tls))
    return tls


def channel_credentials(tls: Tls) -> grpc.ChannelCredentials:
    """gRPC would report a bad file only as a connection that failed, so each is tried here first."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    ca = ssl.get_default_verify_paths().cafile if tls.ca is None else tls.ca
    roots = key = chain = None
    if ca is not None:
        roots = _read_pem("CA", ca)
        try:
            context.load_verify_locations(ca)
        except ssl.SSLError:
            raise InvalidInput(f"the TLS CA file {ca} holds no valid certificate") from None
    if (tls.cert is None) != (tls.key is None):
        raise InvalidInput("mutual TLS needs both the client's certificate and its key, got only one")
    if tls.cert is not None and tls.key is not None:
        chain, key = _read_pem("certificate", tls.cert), _read_pem("key", tls.key)
        try:
            context.load_cert_chain(tls.cert, tls.key, password="")
        except ssl.SSLError:
            raise InvalidInput(
                f"the TLS key {tls.key} must be the unencrypted key of the certificate {tls.cert}"
            ) from None
    return grpc.ssl_channel_credentials(roots, key, chain)


def _read_pem(role: str, path: FileName) -> bytes:
    if not isinstance(path, str | os.PathLike) or "-----BEGIN" in str(path):  # Never quote a key.
        raise InvalidInput(f"the TLS {role} must be the path of a PEM file, not its contents")
    try:
        contents = Path(path).read_bytes()
    except OSError as error:
        raise InvalidInput(f"cannot read the TLS {role} file {path}: {error.strerror}") from None
    if b"-----BEGIN" not in contents:
        raise InvalidInput(f"the TLS {role} file {path} is not PEM; convert it with openssl")
    return contents.removeprefix(codecs.BOM_UTF8)


def token_metadata(token: str | None) -> tuple[tuple[str, str], ...]:
    if token is None:
        return ()
    if not isinstance(token, str) or not re.fullmatch(r"[ -~]+", token.strip()):  # Never quote it.
        raise InvalidInput("the token must be one line of printable ASCII text, and not empty")
    return (("authorization", f"Bearer {token.strip()}"),)
