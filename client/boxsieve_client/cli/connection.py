"""The flags that say how to reach a server. Every command connects through these."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import grpc
import typer

from boxsieve import InvalidInput
from boxsieve_client import Client, ServiceError, Tls
from boxsieve_client.cli.flags import option
from boxsieve_client.transports.transport import TRANSPORTS

DEFAULT_ADDRESS = "localhost:50051"
_option = partial(option, panel="Server")

TransportFlag = Annotated[str, _option("NAME", f"How tensors travel: {', '.join(TRANSPORTS)}.")]


@dataclass
class ConnectionFlags:
    server: Annotated[
        str | None,
        _option("HOST:PORT", "Or several, between commas.", f"{DEFAULT_ADDRESS}; for run and detect, none"),
    ] = None
    timeout: Annotated[float, _option("SECONDS", "The longest wait for one answer.")] = 30
    tls: Annotated[
        bool, typer.Option("--tls", help="Use TLS, as any --tls-* flag does.", rich_help_panel="Server")
    ] = False
    tls_ca: Annotated[Path | None, _option("FILE", "Trust these authorities, not the system's.")] = None
    tls_cert: Annotated[Path | None, _option("FILE", "The client's certificate, for mutual TLS.")] = None
    tls_key: Annotated[Path | None, _option("FILE", "Its key.")] = None
    tls_server_name: Annotated[str | None, _option("NAME", "The name on the server's certificate.")] = None
    token_file: Annotated[Path | None, _option("FILE", "Holds the token. Or set BOXSIEVE_TOKEN.")] = None

    @property
    def address(self) -> str:
        return DEFAULT_ADDRESS if self.server is None else self.server

    def client_arguments(self, transport: str = "auto") -> dict[str, Any]:
        """For `Client` and `AsyncClient`."""
        tls = Tls(ca=self.tls_ca, cert=self.tls_cert, key=self.tls_key, server_name=self.tls_server_name)
        return {
            "address": self.address,
            "tls": self.tls if tls == Tls() else tls,
            "token": self._token(),
            "transport": transport,
            "timeout": self.timeout,
        }

    def _token(self) -> str | None:
        if self.token_file is None:
            return os.environ.get("BOXSIEVE_TOKEN") or None
        try:
            return self.token_file.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InvalidInput(f"--token-file {self.token_file} is not UTF-8; save it as UTF-8") from None

    @contextmanager
    def connect(self, transport: str = "auto") -> Iterator[Client]:
        try:
            with Client(**self.client_arguments(transport)) as client:
                yield client
        except ServiceError as error:
            if error.code() is grpc.StatusCode.UNAUTHENTICATED:
                advice = "give the server's token with --token-file or BOXSIEVE_TOKEN"
            elif error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                advice = f"no answer from {self.address}; is a server ready there, and does TLS match?"
            else:
                raise
            raise ServiceError(error.code(), f"{advice} ({error.details()})") from None
