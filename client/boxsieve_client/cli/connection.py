"""The flags that say how to reach a server. Every command connects through these."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import grpc
import typer

from boxsieve import InvalidInput
from boxsieve_client import Client, ServiceError, Tls
from boxsieve_client.transports.transport import TRANSPORTS

DEFAULT_ADDRESS = "localhost:50051"
_PANEL = "Server"

TransportFlag = Annotated[
    str,
    typer.Option(
        metavar="NAME", help=f"How tensors travel: {', '.join(TRANSPORTS)}.", rich_help_panel=_PANEL
    ),
]
DeviceFlag = Annotated[
    str | None, typer.Option(metavar="NAME", help="Without --server: cpu (the default), cuda or cuda:N.")
]


def _file_flag(meaning: str) -> Any:
    return typer.Option(metavar="FILE", help=meaning, rich_help_panel=_PANEL)


@dataclass
class ConnectionFlags:
    server: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help=f"Or several, between commas. Unset: {DEFAULT_ADDRESS}, or for run and detect this process.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    timeout: Annotated[
        float,
        typer.Option(metavar="SECONDS", help="The longest wait for one answer.", rich_help_panel=_PANEL),
    ] = 30
    tls: Annotated[
        bool, typer.Option("--tls", help="Use TLS, as any --tls-* flag does.", rich_help_panel=_PANEL)
    ] = False
    tls_ca: Annotated[Path | None, _file_flag("Trust these authorities in place of the system's.")] = None
    tls_cert: Annotated[Path | None, _file_flag("The client's certificate, for mutual TLS.")] = None
    tls_key: Annotated[Path | None, _file_flag("Its key.")] = None
    tls_server_name: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The name on the server's certificate.", rich_help_panel=_PANEL),
    ] = None
    token_file: Annotated[Path | None, _file_flag("Holds the bearer token. Or set BOXSIEVE_TOKEN.")] = None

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

    def connect_if_remote(self, transport: str, device: str | None) -> AbstractContextManager[Client | None]:
        if self.server is not None and device is not None:
            raise InvalidInput(
                "--device chooses where this process computes, and a server has its own; drop one"
            )
        if self.server is None and transport != "auto":
            raise InvalidInput("--transport says how tensors travel to a server; pass --server too")
        return nullcontext() if self.server is None else self.connect(transport)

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
