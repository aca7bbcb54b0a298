"""Changes a field of a request and leaves it well formed, which random bytes seldom do."""

import math

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from tests.fuzz.target import message_type

_INTEGERS = [-(2**63), -(2**31), -2, -1, *range(9), 84, 2**16, 2**30, 2**31 - 1, 2**32 + 6, 2**63 - 1]
_FLOATS = [math.nan, math.inf, -math.inf, -1, 0, 1e-45, 0.3, 1, 2, 3e38, 1e300]
_WORDS = [
    "",
    "boxes",
    "scores",
    "anchors",
    "image_sizes",
    "table",
    "face",
    "INT8",
    "FP16",
    "1e999",
    "[[1]]",
    "é\0",
]
_KEYS = ["classes", "max_detections", "score_threshold", "multi_label", "method", "shared_memory_region"]


def mutated(data, draw):
    """Unchanged if it does not parse."""
    try:
        message = message_type(data[0]).FromString(data[1:])
    except DecodeError:
        return data
    for _ in range(draw.randint(1, 3)):
        try:
            _mutate(message, draw)
        except (ValueError, TypeError):  # A value that the field cannot hold.
            continue
    return data[:1] + message.SerializeToString()


def _mutate(message, draw):
    present = [field for field, _ in message.ListFields()]
    field = draw.choice(present if present and draw.random() < 0.6 else message.DESCRIPTOR.fields)
    value = getattr(message, field.name)
    if draw.random() < 0.1:
        message.ClearField(field.name)
    elif field.message_type and field.message_type.GetOptions().map_entry:
        entry = field.message_type.fields_by_name["value"]
        if entry.message_type:
            _mutate(value[draw.choice(_KEYS)], draw)
        else:
            value[draw.choice(_WORDS)] = _value(entry, b"", draw)
    elif field.message_type and field.is_repeated:
        _mutate(draw.choice(value) if value and draw.random() < 0.8 else value.add(), draw)
    elif field.message_type:
        _mutate(value, draw)
    elif not field.is_repeated:
        setattr(message, field.name, _value(field, value, draw))
    elif value and draw.random() < 0.7:
        position = draw.randrange(len(value))
        value[position] = _value(field, value[position], draw)
    else:
        value.append(_value(field, b"", draw))
    if "shape" in message.DESCRIPTOR.fields_by_name and message.shape and draw.random() < 0.2:
        message.shape[draw.randrange(len(message.shape))] = 0  # No data, so that any other size passes.
        message.ClearField("data" if "data" in message.DESCRIPTOR.fields_by_name else "contents")


def _value(field, old, draw):
    match field.cpp_type:
        case FieldDescriptor.CPPTYPE_STRING if field.type == FieldDescriptor.TYPE_BYTES:
            return draw.randbytes(len(old))
        case FieldDescriptor.CPPTYPE_STRING:
            return draw.choice(_WORDS)
        case FieldDescriptor.CPPTYPE_FLOAT | FieldDescriptor.CPPTYPE_DOUBLE:
            return draw.choice(_FLOATS)
        case FieldDescriptor.CPPTYPE_BOOL:
            return not old
        case FieldDescriptor.CPPTYPE_ENUM:
            return draw.randrange(len(field.enum_type.values) + 1)
    return draw.choice(_INTEGERS)
