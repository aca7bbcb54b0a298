"""`Head` as a message, and back."""

import re
from collections.abc import Mapping
from typing import Any

from boxsieve import Head, InvalidInput
from boxsieve_protos.enums import enum_name, set_enum
from boxsieve_protos.v1 import postprocess_pb2 as pb

_MAPPING_SUFFIXES = {"scale": "_per_input", "zero_point": "_per_input", "class_names": "_per_class"}


def encode_head(head: Head) -> pb.Head:
    message = pb.Head()
    for name, value in vars(head).items():
        if value is None:
            continue
        if isinstance(value, str):
            set_enum(message, name, value)
        elif name == "input_size":
            message.input_size.height, message.input_size.width = value
        elif name == "anchor_sizes":
            for pairs in value:
                message.anchor_sizes.add(sides=[side for pair in pairs for side in pair])
        elif isinstance(value, tuple):
            getattr(message, name + "_per_stride" * (name == "anchors_per_cell")).extend(value)
        elif isinstance(value, Mapping):
            if name != "class_names" and not all(isinstance(key, str) for key in value):
                raise InvalidInput(f"the keys of {name} must be input names, got {list(value)}")
            getattr(message, name + _MAPPING_SUFFIXES[name]).update(value)
        else:
            setattr(message, name, value)
    return message


def decode_head(message: pb.Head) -> Head:
    fields: dict[str, Any] = {}
    for field, value in message.ListFields():
        name = re.sub("_per_(input|class|stride)$", "", field.name)
        if name in fields:
            raise InvalidInput(f"a head must have {name} or {field.name}, got both")
        if field.enum_type:
            fields[name] = enum_name(message, name)
        elif name == "input_size":
            fields[name] = (value.height, value.width)
        elif name == "anchor_sizes":
            fields[name] = [anchors.sides for anchors in value]
        else:
            fields[name] = value
    fields["layout"] = enum_name(message, "layout")
    return Head(**fields)
