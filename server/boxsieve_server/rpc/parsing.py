"""A request's bytes as a message, at a cost in proportion to their size.

Protobuf would copy a tensor's bytes twice, so they are left where they are.

Protobuf makes an object of 100 bytes from an empty message of 2, so a body within the size limit could
take many GB and stop the event loop. So a large body's fields are counted before it is parsed.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from boxsieve import InvalidInput
from boxsieve.engine import packing

# What parsing may allocate beyond the body's own size.
_MOST_PARSED_BYTES = 256 * 2**20
# What the event loop parses by itself: any short body, and a longer one of few fields.
_SHORT_BYTES, _QUICK_BYTES, _QUICK_PARSED_BYTES = 128 * 2**10, 16 * 2**20, 256 * 2**10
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


Payloads = Mapping[int | str, Any]
"""Views of the bytes that were taken out of a message, which has b"" for them. Any may be missing.

A tensor's are under its position, and a subset's under "rows". Under "form" is the serialized message without
these and its varying fields, which the frames of a stream repeat.
"""


class PayloadField(NamedTuple):
    """A repeated field of bytes, or of messages whose field `inner` holds them.

    `rows` is a field of bytes in the message `subset`. `varying` has a bit for each field outside the form.
    """

    number: int
    inner: int = 0
    subset: int = 0
    rows: int = 0
    varying: int = 0


def parse(message_type: Any, body: bytes) -> Any:
    try:
        return message_type.FromString(body)
    except DecodeError:
        raise InvalidInput(f"the request is not a valid {message_type.DESCRIPTOR.full_name}") from None


def is_quick_to_parse(message_type: Any, body: bytes) -> bool:
    if len(body) <= _SHORT_BYTES:
        return True
    return (
        len(body) <= _QUICK_BYTES and _growth(message_type, body, _QUICK_PARSED_BYTES) <= _QUICK_PARSED_BYTES
    )


def parsed_size(message_type: Any, body: bytes) -> int:
    """What parsing may allocate beyond the body's own size."""
    if (size := _growth(message_type, body, _MOST_PARSED_BYTES)) > _MOST_PARSED_BYTES:
        raise InvalidInput(
            "the request has too many separate fields or numbers; send a tensor's values as raw "
            "bytes, and fewer images or parts at a time"
        )
    return size


def detach(body: bytes, field: PayloadField | None) -> tuple[bytes, Payloads]:
    """The body without its payloads, and those. A body of very many fields, or a broken one, stays whole."""
    return packing.split_request(body, field) if field else (body, {})


def _growth(message_type: Any, body: bytes, limit: int) -> int:
    """Counting stops once it is past the limit."""
    total, unopened = 0, [(message_type.DESCRIPTOR, 0, len(body))]
    while unopened:
        descriptor, position, end = unopened.pop()
        while position < end and total <= limit:
            try:
                tag, start, position = _read_field(body, position, end)
            except DecodeError:
                raise InvalidInput(f"the request is not a valid {descriptor.full_name}") from None
            field, size = descriptor.fields_by_number.get(tag >> 3), position - start
            total += _FIELD_CHARGE
            if field is None or field.type in _STORED_AS_SENT:
                pass
            elif field.message_type is None:
                total += size * _VARINT_GROWTH
            elif size <= _MOST_UNOPENED_BYTES:
                total += size * _MESSAGE_GROWTH
            else:
                unopened.append((field.message_type, start, position))
    return total


def _read_field(body: bytes, position: int, end: int) -> tuple[int, int, int]:
    """The field's tag, and where its value starts and ends."""
    tag, start = _read_varint(body, position, end)
    wire_type = tag & 7
    if wire_type == _VARINT:
        return tag, start, _read_varint(body, start, end)[1]
    if wire_type == _DELIMITED:
        size, start = _read_varint(body, start, end)
    elif wire_type in _FIXED_BYTES:
        size = _FIXED_BYTES[wire_type]
    else:
        raise DecodeError
    if start + size > end:
        raise DecodeError
    return tag, start, start + size


def _read_varint(body: bytes, position: int, end: int) -> tuple[int, int]:
    value = shift = 0
    while position < end and shift < 70:
        byte = body[position]
        position += 1
        if byte < 0x80:
            return value | byte << shift, position
        value |= (byte & 0x7F) << shift
        shift += 7
    raise DecodeError
