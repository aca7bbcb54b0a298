"""`Detections` as a message, and back. Padding is dropped by the sender and restored by the receiver."""

from typing import Any

import numpy as np

from boxsieve import Detections
from boxsieve.engine import FIELDS, PER_DETECTION, PER_IMAGE, Sizes, from_fields, real_slots
from boxsieve_protos.v1 import postprocess_pb2 as pb


def _unpadded(counts: list[int], length: int) -> Any:
    """The index that picks the real detections out of a [B, length] array."""
    if len(counts) == 1:
        return 0, slice(counts[0])
    return real_slots(np.array(counts, np.int64), length)


def encode_detections(found: Detections, limit: int | None, message: pb.Detections) -> None:
    """Fill `message` from host detections. `limit` is the `max_detections` that applied."""
    fields = {field.name: getattr(found, field.name) for field in FIELDS}
    counts = found.counts.tolist()
    real = _unpadded(counts, found.scores.shape[1])
    for field in PER_IMAGE:
        getattr(message, field.name).extend(fields[field.name].tolist())
    for field in PER_DETECTION:
        if (padded := fields[field.name]).size:
            setattr(message, field.name, padded[real].tobytes())
    for name, size in zip(Sizes._fields, Sizes.of(fields), strict=True):
        setattr(message, name, size)
    message.padded_count = max(counts, default=0) if limit is None else limit


def decode_detections(message: pb.Detections) -> Detections:
    counts = message.counts[:]
    batch, total = (len(counts), message.padded_count), sum(counts)
    real, sizes = _unpadded(counts, batch[1]), sizes_of(message)
    fields = {field.name: np.array(getattr(message, field.name)[:], field.dtype) for field in PER_IMAGE}
    for field in PER_DETECTION:
        entry = sizes.entry(field)
        padded = fields[field.name] = np.zeros(batch + entry, field.dtype)
        if field.padding:
            padded.fill(field.padding)
        if data := getattr(message, field.name):
            padded[real] = np.ndarray((total, *entry), field.dtype, data)
    return from_fields(fields)


def sizes_of(message: pb.Detections) -> Sizes:
    return Sizes(*[getattr(message, name) for name in Sizes._fields])
