"""A merge's arguments as a message, and back."""

from typing import Any

from boxsieve.engine import packing, prepare_merge
from boxsieve_protos.detections import serialize_detections
from boxsieve_protos.enums import enum_name, set_enum
from boxsieve_protos.v1 import postprocess_pb2 as pb


def encode_merge(request: Any) -> pb.MergeRequest:
    """`request` is what `prepare_merge` returned."""
    rules = request.rules
    message = pb.MergeRequest(
        threshold=rules.threshold, class_agnostic=rules.class_agnostic, bounded_scores=rules.bounded_scores
    )
    set_enum(message, "method", rules.method)
    set_enum(message, "overlap", rules.overlap)
    for batch in request.batches:
        message.parts.add().MergeFromString(b"".join(serialize_detections(packing.as_part(batch), None)))
    for x, y, weight in request.sources.placements.tolist():
        message.offsets.add(x=x, y=y)
        message.weights.append(weight)
    return message


def decode_merge(message: pb.MergeRequest) -> Any:
    rules: dict[str, Any] = {
        field.name: enum_name(message, field.name) if field.enum_type else value
        for field, value in message.ListFields()
        if field.name not in ("parts", "offsets", "weights")
    }
    return prepare_merge(
        message.parts,
        [(offset.x, offset.y) for offset in message.offsets] or None,
        message.weights[:] or None,
        packed=True,
        **rules,
    )
