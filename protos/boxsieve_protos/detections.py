"""`Detections` as a message, and back. Padding is dropped by the sender and restored by the receiver."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve import Detections
from boxsieve.results.allocation import real_slots
from boxsieve.results.detections import PADDING
from boxsieve_protos.v1 import postprocess_pb2 as pb

_FLOAT32, _INT32 = np.dtype("<f4"), np.dtype("<i4")


def _unpadded(counts: list[int], length: int) -> Any:
    """The index that picks the real detections out of a [B, length] array."""
    if len(counts) == 1:
        return 0, slice(counts[0])
    return real_slots(np.array(counts, np.int64), length)


def encode_detections(found: Detections, limit: int | None, message: pb.Detections) -> None:
    """Fill `message` from host detections. `limit` is the `max_detections` that applied."""
    counts = found.counts.tolist()
    _, length, box_size = found.boxes.shape
    real = _unpadded(counts, length)
    message.counts.extend(counts)
    message.valid_counts.extend(found.valid_counts.tolist())
    message.invalid_counts.extend(found.invalid_counts.tolist())
    message.truncated.extend(found.truncated.tolist())
    for name in PADDING:
        padded = getattr(found, name)
        if padded.size:
            setattr(message, name, padded[real].tobytes())
    message.rotated = box_size == 5
    message.extra_count = found.extras.shape[2]
    message.keypoint_count = found.keypoints.shape[2]
    message.padded_count = max(counts, default=0) if limit is None else limit


def decode_detections(message: pb.Detections) -> Detections:
    counts = message.counts[:]
    batch, total = (len(counts), message.padded_count), sum(counts)
    real = _unpadded(counts, batch[1])

    def pad(data: bytes, dtype: np.dtype[Any], *each: int) -> NDArray[Any]:
        padded = np.zeros(batch + each, dtype)
        if dtype is _INT32:
            padded.fill(-1)
        if data:
            padded[real] = np.ndarray((total, *each), dtype, data)
        return padded

    return Detections(
        counts=np.array(counts, _INT32),
        boxes=pad(message.boxes, _FLOAT32, 5 if message.rotated else 4),
        scores=pad(message.scores, _FLOAT32),
        classes=pad(message.classes, _INT32),
        indices=pad(message.indices, _INT32),
        extras=pad(message.extras, _FLOAT32, message.extra_count),
        keypoints=pad(message.keypoints, _FLOAT32, message.keypoint_count, 3),
        valid_counts=np.array(message.valid_counts[:], _INT32),
        invalid_counts=np.array(message.invalid_counts[:], _INT32),
        truncated=np.array(message.truncated[:], np.bool_),
    )
