"""Who may call: TLS, mutual TLS and the bearer token."""

import hashlib
import hmac
import os
import re
import ssl
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from boxsieve_server.config.settings import Settings
from boxsieve_server.config.variables import TOKEN_VARIABLE
from boxsieve_server.errors import CannotStart, Unauthenticated

_TOKEN = re.compile(r"[!-~]{16,4096}")


def _read(path: Path, flag: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CannotStart(f"{flag}: cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise CannotStart(f"{flag}: {path} is not UTF-8 text; save it as UTF-8") from None


def _read_certificates(path: Path, flag: str) -> bytes:
    text = _read(path, flag)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_verify_locations(path)
    except ssl.SSLError:
        raise CannotStart(f"{flag}: {path} holds no certificate in PEM format") from None
    return text.encode()


def _read_key(path: Path, certificate: Path) -> bytes:
    def refuse_password() -> NoReturn:
        raise CannotStart(f"--tls-key: {path} is encrypted; give the server a key without a passphrase")

    text = _read(path, "--tls-key")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, path, refuse_password)
    except ssl.SSLError as error:
        raise CannotStart(
            f"--tls-key: {path} must be the PEM private key of the first certificate in {certificate} "
            f"({error.reason or 'it holds no key'})"
        ) from None
    return text.encode()


class Certificates(NamedTuple):
    chain: bytes
    key: bytes
    client_ca: bytes | None


def load_certificates(settings: Settings) -> Certificates | None:
    """The files are checked here, since gRPC would only say that it cannot bind."""
    cert, key, client_ca = settings.tls_cert, settings.tls_key, settings.tls_client_ca
    if not (cert or key or client_ca):
        return None
    if not (cert and key):
        raise CannotStart("TLS needs both --tls-cert and --tls-key")
    return Certificates(
        _read_certificates(cert, "--tls-cert"),
        _read_key(key, cert),
        _read_certificates(client_ca, "--tls-client-ca") if client_ca else None,
    )


class Token(NamedTuple):
    """Holds a digest, so that comparing takes the same time whatever the token's length."""

    digest: bytes

    def check(self, metadata: Any) -> None:
        for key, value in metadata or ():
            if key == "authorization":
                scheme, _, secret = value.partition(" ")
                if scheme.lower() == "bearer" and hmac.compare_digest(_digest(secret.strip()), self.digest):
                    return
                raise Unauthenticated("the token is wrong; send `authorization: Bearer TOKEN`")
        raise Unauthenticated("this server needs a token; send the metadata `authorization: Bearer TOKEN`")


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def load_token(settings: Settings) -> Token | None:
    secret, origin = os.environ.get(TOKEN_VARIABLE), TOKEN_VARIABLE
    if settings.token_file:
        if secret:
            raise CannotStart(f"--token-file and {TOKEN_VARIABLE} are both set; keep one")
        secret, origin = _read(settings.token_file, "--token-file"), f"--token-file: {settings.token_file}"
    if secret is None:
        return None
    if not _TOKEN.fullmatch(secret.strip()):
        raise CannotStart(
            f"{origin} must hold one token of 16 to 4096 ASCII characters, without spaces; "
            "`openssl rand -hex 32` makes one"
        )
    return Token(_digest(secret.strip()))
