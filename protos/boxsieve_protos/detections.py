"""`Detections` as a message, and back. Padding is dropped by the sender and restored by the receiver."""

from boxsieve import Detections
from boxsieve.engine import packing
from boxsieve_protos.tensors import field_prefix
from boxsieve_protos.v1 import postprocess_pb2 as pb

decode_detections = packing.unpack


def serialize_detections(found: Detections, limit: int | None) -> list[bytes]:
    """In parts, so that large ones are copied only once more, by a join.

    `limit` is the `max_detections` that applied.
    """
    parts = [packing.pack(found, limit)]
    for masks in found.masks or ():
        (_, height, width), (windows, bits) = masks.shape, masks.packed()
        opening = pb.Masks(size={"height": height, "width": width}, windows=windows.tobytes())
        bits_field = as_field(pb.Masks.BITS_FIELD_NUMBER, [bits.tobytes()])
        parts += as_field(pb.Detections.MASKS_FIELD_NUMBER, [opening.SerializeToString(), *bits_field])
    if found.class_names is not None:
        parts.append(
            pb.Detections(**packing.names_to_send(found.class_names, found.classes)).SerializeToString()
        )
    return parts


def as_field(number: int, parts: list[bytes]) -> list[bytes]:
    return [field_prefix(number, sum(map(len, parts))), *parts]
