"""`Head` as a message, and back."""

from collections.abc import Mapping
from typing import Any

from boxsieve import Head, InvalidInput
from boxsieve_protos.enums import enum_name, set_enum
from boxsieve_protos.v1 import postprocess_pb2 as pb

_PER_INPUT = "_per_input"


def encode_head(head: Head) -> pb.Head:
    message = pb.Head()
    for name, value in vars(head).items():
        if value is None:
            continue
        if isinstance(value, str):
            set_enum(message, name, value)
        elif name == "input_size":
            message.input_size.height, message.input_size.width = value
        elif isinstance(value, tuple):
            getattr(message, name).extend(value)
        elif isinstance(value, Mapping):
            if not all(isinstance(key, str) for key in value):
                raise InvalidInput(f"the keys of {name} must be input names, got {list(value)}")
            getattr(message, name + _PER_INPUT).update(value)
        else:
            setattr(message, name, value)
    return message


def decode_head(message: pb.Head) -> Head:
    fields: dict[str, Any] = {}
    for field, value in message.ListFields():
        name = field.name.removesuffix(_PER_INPUT)
        if name in fields:
            raise InvalidInput(f"a head must have {name} or {name}{_PER_INPUT}, got both")
        if field.enum_type:
            fields[name] = enum_name(message, name)
        elif name == "input_size":
            fields[name] = (value.height, value.width)
        else:
            fields[name] = value
    fields["layout"] = enum_name(message, "layout")
    return Head(**fields)
