"""`Detections` as a message, and back. Padding is dropped by the sender and restored by the receiver."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from boxsieve import Detections
from boxsieve.engine import PER_DETECTION, PER_IMAGE, Sizes, class_names, from_fields, real_slots
from boxsieve_protos.masks import decode_masks, encode_masks
from boxsieve_protos.v1 import postprocess_pb2 as pb


def encode_detections(found: Detections, limit: int | None, message: pb.Detections) -> None:
    """Fill `message` from host detections. `limit` is the `max_detections` that applied."""
    fields, counts = vars(found), found.counts.tolist()
    real = (0, slice(counts[0])) if len(counts) == 1 else real_slots(found.counts, found.scores.shape[1])
    for field in PER_IMAGE:
        getattr(message, field.name).extend(fields[field.name].tolist())
    for field in PER_DETECTION:
        if (padded := fields[field.name]).size:
            setattr(message, field.name, padded[real].tobytes())
    message.rotated, message.extra_count, message.keypoint_count = Sizes.of(fields)
    message.padded_count = max(counts, default=0) if limit is None else limit
    for masks in found.masks or ():
        encode_masks(masks, message.masks.add())
    if found.class_names is not None:
        labels = np.unique(found.classes[real]).tolist()
        message.class_names.update(zip(labels, class_names.names_of(found.class_names, labels), strict=True))


def decode_detections(message: pb.Detections) -> Detections:
    fields = {field.name: np.array(getattr(message, field.name)[:], field.dtype) for field in PER_IMAGE}
    counts, width = fields["counts"], message.padded_count
    real = None if len(counts) == 1 else real_slots(counts, width)
    for name, shape, dtype, size, padding in _padded_fields(len(counts), width, sizes_of(message)):
        data = getattr(message, name)
        if real is None:  # One image's padding is all at the end, which saves most of NumPy's calls.
            fields[name] = np.ndarray(shape, dtype, bytearray(data).ljust(size, padding))
        else:
            fields[name] = np.ndarray(shape, dtype, bytearray(padding) * size)
            if data:
                fields[name][real] = np.frombuffer(data, dtype).reshape(-1, *shape[2:])
    attached: dict[str, Any] = {"class_names": dict(message.class_names)} if message.class_names else {}
    if message.masks:
        attached["masks"] = tuple(map(decode_masks, message.masks, counts.tolist()))
    return from_fields(fields | attached)


@lru_cache(256)
def _padded_fields(
    image_count: int, width: int, sizes: Sizes
) -> list[tuple[str, tuple[int, ...], Any, int, bytes]]:
    """Each one's name, shape, dtype and bytes, and the byte that its padding repeats."""
    shapes = [(image_count, width, *sizes.entry(field)) for field in PER_DETECTION]
    return [
        (
            field.name,
            shape,
            field.dtype,
            math.prod(shape) * field.dtype.itemsize,
            field.padding.to_bytes(signed=True),
        )
        for field, shape in zip(PER_DETECTION, shapes, strict=True)
    ]


def sizes_of(message: pb.Detections) -> Sizes:
    return Sizes(message.rotated, message.extra_count, message.keypoint_count)
