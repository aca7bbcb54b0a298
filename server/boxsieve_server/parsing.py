"""A request's bytes as a message, at a cost in proportion to their size.

Protobuf makes an object of 100 bytes from an empty message of 2, so a body within the size limit could
take many GB and stop the event loop. A large body's outline is therefore weighed before it is parsed.
"""

from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from boxsieve import InvalidInput

# What parsing may allocate beyond the body's own size.
_ALLOWANCE_BYTES = 256 * 2**20
_MESSAGE_GROWTH, _VARINT_GROWTH = 64, 8
# Charged for each field that is looked at here, which bounds the looking to a fifth of a second.
_FIELD_CHARGE = 1024
_MOST_UNOPENED_BYTES = 64
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_STORED_AS_SENT = (
    FieldDescriptor.TYPE_BYTES,
    FieldDescriptor.TYPE_STRING,
    FieldDescriptor.TYPE_FLOAT,
    FieldDescriptor.TYPE_DOUBLE,
)


def parse(message_type: Any, body: bytes) -> Any:
    try:
        if len(body) * _MESSAGE_GROWTH > _ALLOWANCE_BYTES:
            check_outline(message_type.DESCRIPTOR, body)
        return message_type.FromString(body)
    except DecodeError:
        raise InvalidInput(f"the request is not a valid {message_type.DESCRIPTOR.full_name}") from None


def check_outline(descriptor: Any, body: bytes) -> None:
    left, unopened = _ALLOWANCE_BYTES, [(descriptor, 0, len(body))]
    while unopened:
        descriptor, position, end = unopened.pop()
        while position < end:
            number, start, position = _read_field(body, position, end)
            field, size = descriptor.fields_by_number.get(number), position - start
            left -= _FIELD_CHARGE
            if field is None or field.type in _STORED_AS_SENT:
                pass
            elif field.message_type is None:
                left -= size * _VARINT_GROWTH
            elif size <= _MOST_UNOPENED_BYTES:
                left -= size * _MESSAGE_GROWTH
            else:
                unopened.append((field.message_type, start, position))
            if left < 0:
                raise InvalidInput(
                    "the request has too many separate fields or numbers; send a tensor's values as raw "
                    "bytes, and fewer images or parts at a time"
                )


def _read_field(body: bytes, position: int, end: int) -> tuple[int, int, int]:
    """The field's number, and where its value starts and ends."""
    tag, start = _read_varint(body, position, end)
    wire_type = tag & 7
    if wire_type == _VARINT:
        return tag >> 3, start, _read_varint(body, start, end)[1]
    if wire_type == _DELIMITED:
        size, start = _read_varint(body, start, end)
    elif wire_type in _FIXED_BYTES:
        size = _FIXED_BYTES[wire_type]
    else:
        raise DecodeError
    if start + size > end:
        raise DecodeError
    return tag >> 3, start, start + size


def _read_varint(body: bytes, position: int, end: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(body[position : min(position + 10, end)]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise DecodeError
