"""`boxsieve health` and `boxsieve info`."""

from dataclasses import fields
from typing import Any

import grpc
import typer
from grpc_health.v1 import health_pb2, health_pb2_grpc

from boxsieve import Head, Options
from boxsieve_client.cli.connection import ConnectionFlags
from boxsieve_client.cli.flags import JsonFlag
from boxsieve_client.cli.terminal import say, say_json
from boxsieve_client.errors import service_error
from boxsieve_protos.rpc import SERVICE


def health(connection: ConnectionFlags) -> None:
    """Ask a server whether it is serving. The exit status is 0 only if it is."""
    with connection.connect() as client:
        stub: Any = health_pb2_grpc.HealthStub(client._session.methods.channel)
        try:
            reply = stub.Check(health_pb2.HealthCheckRequest(service=SERVICE), timeout=connection.timeout)
        except grpc.RpcError as error:
            raise service_error(error) from None
    say(health_pb2.HealthCheckResponse.ServingStatus.Name(reply.status))
    if reply.status != health_pb2.HealthCheckResponse.SERVING:
        raise typer.Exit(1)


def info(connection: ConnectionFlags, as_json: JsonFlag = False) -> None:
    """Show a server's version, devices, limits and models."""
    with connection.connect() as client:
        found = client.server_info()
    if as_json:
        models = {
            name: {"head": vars(m.head), "options": vars(m.options)} for name, m in found.models.items()
        }
        say_json(vars(found) | {"models": models})
        return
    facts = [
        ("version", found.version),
        *(("device", f"{name} ({description})") for name, description in found.devices.items()),
        ("shared memory", "on" if found.shared_memory else "off"),
        ("largest request", f"{found.max_message_bytes / 2**20:g} MiB"),
        ("largest result", f"{found.max_result_bytes / 2**20:g} MiB"),
        ("operators", ", ".join(found.operators)),
        *(("model", f"{name}: {_chosen(m.head)} {_chosen(m.options)}") for name, m in found.models.items()),
    ]
    for name, value in facts:
        say(f"{name:<17}{value}".rstrip())


def _chosen(settings: Head | Options) -> str:
    """The fields that are not at their defaults."""
    values = vars(settings)
    return " ".join(f"{f.name}={values[f.name]}" for f in fields(settings) if values[f.name] != f.default)
