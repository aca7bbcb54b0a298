"""A merge's arguments as a message, and back."""

import math
from typing import Any

import numpy as np

from boxsieve import Detections, InvalidInput, checks
from boxsieve.arrays import to_host
from boxsieve.merging.merge import MergeRequest, MergeRules, prepare_merge
from boxsieve_protos.detections import encode_detections
from boxsieve_protos.enums import enum_name, set_enum
from boxsieve_protos.v1 import postprocess_pb2 as pb

_MOST_CHANNELS = 2**20


def encode_merge(request: MergeRequest) -> pb.MergeRequest:
    rules = request.rules
    message = pb.MergeRequest(threshold=rules.threshold, class_agnostic=rules.class_agnostic)
    set_enum(message, "method", rules.method)
    set_enum(message, "overlap", rules.overlap)
    for batch in request.batches:
        part = Detections(**{name: to_host(array) for name, array in batch.items()})
        encode_detections(part, None, message.parts.add())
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
        MergeRules(class_agnostic=message.class_agnostic, **given),
        source_counts,
    )


def _as_one_image(name: str, part: pb.Detections) -> Detections:
    total = sum(part.counts)

    def field(field_name: str, dtype: str, *each: int) -> Any:
        data, needed = getattr(part, field_name), 4 * total * math.prod(each)
        if len(data) != needed:
            raise InvalidInput(
                f"{name}.{field_name} must have {needed} bytes to match its counts, got {len(data)}"
            )
        return np.ndarray((1, total, *each), dtype, data)

    classes = field("classes", "<i4")
    invalid_count = sum(checks.each(f"{name}.invalid_counts", part.invalid_counts[:], checks.integer))
    return Detections(
        boxes=field("boxes", "<f4", 5 if part.rotated else 4),
        scores=field("scores", "<f4"),
        classes=classes,
        indices=classes,  # Any will do, as they are not read.
        extras=field(
            "extras", "<f4", checks.integer(f"{name}.extra_count", part.extra_count, 0, _MOST_CHANNELS)
        ),
        keypoints=field(
            "keypoints",
            "<f4",
            checks.integer(f"{name}.keypoint_count", part.keypoint_count, 0, _MOST_CHANNELS),
            3,
        ),
        counts=np.array([total], np.int32),
        valid_counts=np.array([total], np.int32),
        invalid_counts=np.array([min(invalid_count, checks.INT32_MAX)], np.int32),
        truncated=np.array([any(part.truncated)]),
    )
