"""A merge's arguments as a message, and back."""

import math
from typing import Any

import numpy as np

from boxsieve import Detections, InvalidInput, Masks
from boxsieve.engine import (
    PER_DETECTION,
    Field,
    MergeRequest,
    MergeRules,
    checks,
    prepare_merge,
    to_host,
    with_arrays,
)
from boxsieve_protos.detections import encode_detections, sizes_of
from boxsieve_protos.enums import enum_name, set_enum
from boxsieve_protos.masks import decode_masks
from boxsieve_protos.v1 import postprocess_pb2 as pb

_MOST_CHANNELS = 2**20


def encode_merge(request: MergeRequest) -> pb.MergeRequest:
    rules = request.rules
    message = pb.MergeRequest(
        threshold=rules.threshold, class_agnostic=rules.class_agnostic, bounded_scores=rules.bounded_scores
    )
    set_enum(message, "method", rules.method)
    set_enum(message, "overlap", rules.overlap)
    for batch in request.batches:
        encode_detections(with_arrays(batch, to_host), None, message.parts.add())
    for x, y, weight in request.sources.placements.tolist():
        message.offsets.add(x=x, y=y)
        message.weights.append(weight)
    return message


def decode_merge(message: pb.MergeRequest) -> MergeRequest:
    """The parts stay unpadded, since padding could take far more memory than the message did."""
    source_counts = np.array([count for part in message.parts for count in part.counts], np.int32)
    if not len(source_counts) or source_counts.min() < 0:
        raise checks.refuse(
            "the counts of parts", "0 or more, for at least one image", source_counts.tolist()
        )
    given: dict[str, Any] = {
        name: enum_name(message, name) for name in ("method", "overlap") if getattr(message, name)
    }
    if message.HasField("threshold"):
        given["threshold"] = message.threshold
    return prepare_merge(
        [_as_one_image(f"parts[{position}]", part) for position, part in enumerate(message.parts)],
        [(offset.x, offset.y) for offset in message.offsets] or None,
        message.weights[:] or None,
        MergeRules(class_agnostic=message.class_agnostic, bounded_scores=message.bounded_scores, **given),
        source_counts,
        _source_masks(message),
    )


def _source_masks(message: pb.MergeRequest) -> list[Masks]:
    if not any(part.masks for part in message.parts):
        return []
    if any(len(part.masks) != len(part.counts) for part in message.parts):
        raise InvalidInput("parts must have masks for every image, or for none")
    return [masks for part in message.parts for masks in map(decode_masks, part.masks, part.counts)]


def _as_one_image(name: str, part: pb.Detections) -> Detections:
    total, sizes = sum(part.counts), sizes_of(part)
    for size_name, size in sizes._asdict().items():
        checks.integer(f"{name}.{size_name}", int(size), 0, _MOST_CHANNELS)

    def column(field: Field) -> Any:
        # A merge reads no indices, so a request need not carry them.
        sent_as = "classes" if field.name == "indices" else field.name
        data, shape = getattr(part, sent_as), (1, total, *sizes.entry(field))
        if len(data) != (needed := math.prod(shape) * field.dtype.itemsize):
            raise InvalidInput(
                f"{name}.{sent_as} must have {needed} bytes to match its counts, got {len(data)}"
            )
        return np.ndarray(shape, field.dtype, data)

    invalid_count = sum(checks.each(f"{name}.invalid_counts", part.invalid_counts[:], checks.integer))
    return Detections(
        **{field.name: column(field) for field in PER_DETECTION},
        counts=np.array([total], np.int32),
        valid_counts=np.array([total], np.int32),
        invalid_counts=np.array([min(invalid_count, checks.INT32_MAX)], np.int32),
        truncated=np.array([any(part.truncated)]),
        class_names=dict(part.class_names) or None,
    )
