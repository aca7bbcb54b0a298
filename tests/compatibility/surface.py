"""Everything that users can write a program against, as one fact a line.

Only public entry points are used, so it runs against any release. `python -m tests.compatibility.surface`
prints the facts.
"""

import inspect
import os
import re
import subprocess
import sys
from dataclasses import fields, is_dataclass

import grpc
import numpy as np
from google.protobuf.descriptor_pb2 import FieldDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

import boxsieve
import boxsieve.ops
import boxsieve_client
from tests.servers import MODELS_FILE, running_server

COMMANDS = {
    "boxsieve-server": ["boxsieve_server"],
    **{f"boxsieve {name}": ["boxsieve_client.cli", name] for name in ("run", "load", "health", "info")},
}
ROWS = np.float32([[[0, 0, 10, 10, 0.9, 0]]])
_PROTOCOL_METHODS = ("__len__", "__iter__", "__getitem__", "__enter__", "__exit__", "__aenter__", "__aexit__")


def of_callable(name, function):
    yield f"{name} is callable"
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{name} takes any {parameter.kind.description} argument"
        elif parameter.name != "self":
            by_place = "" if parameter.kind is parameter.KEYWORD_ONLY else f", in place {place}"
            yield f"{name} takes {parameter.name}{by_place}"
            if parameter.default is parameter.empty:
                yield f"{name} requires {parameter.name}"
            else:
                yield f"{name} defaults {parameter.name} to {parameter.default!r}"


def of_class(name, kind):
    for base in kind.__mro__[1:-1]:
        if not base.__module__.startswith(("boxsieve", "typing")):
            yield f"{name} is a {base.__name__}"
    for field in fields(kind) if is_dataclass(kind) else ():
        yield f"{name} has {field.name}"
    for member, value in inspect.getmembers(kind, inspect.isfunction):
        if member in _PROTOCOL_METHODS:
            yield f"{name} has {member}"
        elif not member.startswith("_"):
            yield from of_callable(f"{name}.{member}", value)


def of_modules():
    for module in (boxsieve, boxsieve.ops, boxsieve_client):
        for member in module.__all__:
            name, value = f"{module.__name__}.{member}", getattr(module, member)
            yield f"{name} is exported"
            if inspect.isclass(value):
                yield from of_class(name, value)
            if callable(value) and not (inspect.isclass(value) and issubclass(value, Exception)):
                yield from of_callable(name, value)


def of_commands():
    for command, arguments in COMMANDS.items():
        env = os.environ | {"COLUMNS": "400", "TERMINAL_WIDTH": "400", "NO_COLOR": "1"}
        manual = subprocess.check_output([sys.executable, "-m", *arguments, "--help"], env=env, text=True)
        # Flags that open a line, and their negations: not those that a description mentions.
        for listed in re.findall(r"^[│* ]{1,6}(--[a-z0-9-]+(?:,? +--no-[a-z0-9-]+)?)", manual, re.MULTILINE):
            yield from (f"{command} takes {flag}" for flag in re.findall(r"--[a-z0-9-]+", listed))


def of_message(message):
    for field in message.fields:
        kind = field.message_type or field.enum_type
        spelled = kind.full_name if kind else FieldDescriptorProto.Type.Name(field.type)
        form = "repeated " if field.is_repeated else "optional " if field.has_presence else ""
        yield f"{field.full_name} is field {field.number}, {form}{spelled}"
    yield from of_types(message.nested_types, message.enum_types)


def of_types(messages, enums):
    for message in messages:
        yield from of_message(message)
    for enum in enums:
        yield from (f"{enum.full_name}.{value.name} is {value.number}" for value in enum.values)


def of_services(address):
    with grpc.insecure_channel(address) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        pool = DescriptorPool(database)
        for service in database.get_services():
            yield f"{service} is served"
            for method in () if service.startswith("grpc.") else pool.FindServiceByName(service).methods:
                takes = "stream " * method.client_streaming + method.input_type.full_name
                gives = "stream " * method.server_streaming + method.output_type.full_name
                yield f"{method.full_name} takes {takes} and gives {gives}"
                file = method.input_type.file
                yield from of_types(file.message_types_by_name.values(), file.enum_types_by_name.values())


def of_server():
    with (
        running_server("--config", MODELS_FILE, "--metrics-port", 0) as server,
        boxsieve_client.Client(server.address, transport="inline") as client,
    ):
        yield from of_class("found[0]", type(client.postprocess(ROWS, "rows")[0]))
        yield from of_class("server_info()", type(client.server_info()))
        for name in dir(client.ops):
            yield from of_callable(f"client.ops.{name}", getattr(client.ops, name))
        yield from of_services(server.address)
        for family in server.metric_families():
            labels = {label for sample in family.samples for label in sample.labels}
            yield f"{family.name} is a {family.type} with the labels {sorted(labels)}"


def facts():
    return {*of_modules(), *of_commands(), *of_server()}


if __name__ == "__main__":
    print(*sorted(facts()), sep="\n")
