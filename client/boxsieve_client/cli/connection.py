"""The flags that say how to reach a server. Every command connects through these."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

import grpc
import typer

from boxsieve_client import Client, ServiceError
from boxsieve_client.transports import TRANSPORTS

DEFAULT_ADDRESS = "localhost:50051"
_PANEL = "Server"

TransportFlag = Annotated[
    str,
    typer.Option(
        metavar="NAME", help=f"How tensors travel: {', '.join(TRANSPORTS)}.", rich_help_panel=_PANEL
    ),
]


@dataclass
class ConnectionFlags:
    server: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help=f"Unset, it is {DEFAULT_ADDRESS}, but `run` works in its own process.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    timeout: Annotated[
        float,
        typer.Option(metavar="SECONDS", help="The longest wait for one answer.", rich_help_panel=_PANEL),
    ] = 30

    @property
    def address(self) -> str:
        return DEFAULT_ADDRESS if self.server is None else self.server

    def client_arguments(self, transport: str = "auto") -> dict[str, Any]:
        """For `Client` and `AsyncClient`."""
        return {"address": self.address, "transport": transport, "timeout": self.timeout}

    @contextmanager
    def connect(self, transport: str = "auto") -> Iterator[Client]:
        try:
            with Client(**self.client_arguments(transport)) as client:
                yield client
        except ServiceError as error:
            if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                raise
            message = f"no answer from {self.address}; is boxsieve-server ready there? ({error.details()})"
            raise ServiceError(error.code(), message) from None
