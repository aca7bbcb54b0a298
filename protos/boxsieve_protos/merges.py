"""A merge's arguments as a message, and back."""

from typing import Any

import numpy as np

from boxsieve.engine import checks, packing, prepare_merge, to_host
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
        packing.pack(batch.map_arrays(to_host), None, message.parts.add())
    for x, y, weight in request.sources.placements.tolist():
        message.offsets.add(x=x, y=y)
        message.weights.append(weight)
    return message


def decode_merge(message: pb.MergeRequest) -> Any:
    source_counts = [count for part in message.parts for count in part.counts]
    if min(source_counts, default=-1) < 0:
        raise checks.refuse("the counts of parts", "0 or more, for at least one image", source_counts)
    rules: dict[str, Any] = {
        field.name: enum_name(message, field.name) if field.enum_type else value
        for field, value in message.ListFields()
        if field.name not in ("parts", "offsets", "weights")
    }
    return prepare_merge(
        (packing.unpack_as_one_image(f"parts[{at}]", part) for at, part in enumerate(message.parts)),
        [(offset.x, offset.y) for offset in message.offsets] or None,
        message.weights[:] or None,
        source_counts=np.array(source_counts, np.int32),
        **rules,
    )
