"""A request's bytes as a message, at a cost in proportion to their size.

Protobuf would copy a tensor's bytes twice, so large ones are left where they are.

Protobuf makes an object of 100 bytes from an empty message of 2, so a body within the size limit could
take many GB and stop the event loop. So a large body's fields are counted before it is parsed.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from boxsieve import InvalidInput
from boxsieve_protos.tensors import field_prefix

# What parsing may allocate beyond the body's own size.
_MOST_PARSED_BYTES = 256 * 2**20
# What the event loop parses by itself: any short body, and a longer one of few fields.
_SHORT_BYTES, _QUICK_BYTES, _QUICK_PARSED_BYTES = 128 * 2**10, 16 * 2**20, 256 * 2**10
_MESSAGE_GROWTH, _VARINT_GROWTH = 64, 8
# Charged for each field that is looked at here, which bounds the looking to a fifth of a second.
_FIELD_CHARGE = 1024
_MOST_UNOPENED_BYTES = 64
_LEAST_DETACHED_BYTES = 64 * 2**10
_MOST_FIELDS_SEARCHED = 64
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_STORED_AS_SENT = (
    FieldDescriptor.TYPE_BYTES,
    FieldDescriptor.TYPE_STRING,
    FieldDescriptor.TYPE_FLOAT,
    FieldDescriptor.TYPE_DOUBLE,
)


Payloads = Mapping[int, memoryview]
"""The bytes that were taken out of a repeated field's entries, by position. The message has b"" for them."""


class PayloadField(NamedTuple):
    """A repeated field of bytes, or of messages whose field `inner` holds them."""

    number: int
    inner: int | None = None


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
    """The body without its large payloads, and those."""
    if field and len(body) > _SHORT_BYTES:
        with suppress(DecodeError):  # `parse` says so.
            return detach_from(body, field, _LEAST_DETACHED_BYTES)
    return body, {}


def detach_from(body: bytes, field: PayloadField, least: int) -> tuple[bytes, Payloads]:
    view, payloads = memoryview(body), {}
    kept: list[bytearray | memoryview] = []
    kept_until = position = entry_count = 0
    for _ in range(_MOST_FIELDS_SEARCHED):
        if position == len(body):
            break
        tag, start, end = _read_field(body, position, len(body))
        if tag == field.number << 3 | _DELIMITED:
            inner_start, data_start = _payload_in(body, start, end, field.inner)
            if end - data_start >= least:
                emptied = field_prefix(field.inner, 0) if field.inner else bytearray()
                prefix = field_prefix(field.number, inner_start - start + len(emptied))
                kept += view[kept_until:position], prefix, view[start:inner_start], emptied
                payloads[entry_count], kept_until = view[data_start:end], end
            entry_count += 1
        position = end
    if not payloads or len(body) - sum(map(len, payloads.values())) > _QUICK_BYTES:
        return body, {}  # Joining so long a rest would stop the event loop.
    return b"".join([*kept, view[kept_until:]]), payloads


def _payload_in(body: bytes, start: int, end: int, inner: int | None) -> tuple[int, int]:
    """Where the inner field and its bytes begin, if it is the last, as encoders make it. Otherwise `end`."""
    if inner is None:
        return start, start
    for _ in range(_MOST_FIELDS_SEARCHED):
        if start == end:
            break
        tag, data_start, data_end = _read_field(body, start, end)
        if data_end == end and tag == inner << 3 | _DELIMITED:
            return start, data_start
        start = data_end
    return end, end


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
