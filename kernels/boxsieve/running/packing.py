"""The library's side of the wire: detections without their padding, and requests without their payloads.

The caller makes and parses the messages, so the library needs no protobuf.
"""

import math
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array, to_host
from boxsieve.basics.class_names import (
    KNOWN_NAMES,
    ClassNames,
    are_coco_names,
    as_mapping,
    known_as,
    names_of,
)
from boxsieve.basics.errors import InvalidInput
from boxsieve.results.detections import Detections, from_fields
from boxsieve.results.fields import FIELDS, PER_DETECTION, PER_IMAGE, Sizes
from boxsieve.results.masks import Masks, byte_counts
from boxsieve.running.backends import cpu_kernels

_MAX_CHANNELS = 2**20
_MAX_MASK_SIDE = 2**26


_arrays_of = attrgetter(*(field.name for field in FIELDS))


def split_request(body: bytes, fields: tuple[int, ...]) -> tuple[bytes, dict[int | str, Any]]:
    """What the server's `detach` does."""
    return cpu_kernels().split_request(body, *fields) or (body, {})


def pack(found: Detections, limit: int | None) -> bytes:
    """A serialized `Detections` without masks or names. The arrays must be dense and on the host."""
    packed: bytes = cpu_kernels().pack_arrays(_arrays_of(found), limit, found.image_sizes)
    return packed


def names_to_send(names: ClassNames, classes: Array) -> dict[str, Any]:
    """Only the names in use travel, and whatever the receiver needs to tell that they are COCO's."""
    known, in_use = known_as(names), set(classes[classes >= 0].tolist())
    labels = list(as_mapping(names) if not known and are_coco_names(names) else in_use)
    return {"known_names": known, "class_names": dict(zip(labels, names_of(names, labels), strict=True))}


def as_part(found: Detections) -> Detections:
    """One of a merge's parts, dense and on the host. The classes have been matched, so no names travel."""
    arrays: dict[str, Any] = {
        field.name: np.ascontiguousarray(to_host(getattr(found, field.name)), field.dtype) for field in FIELDS
    }
    return replace(found, **arrays, class_names=None)


def unpack(message: Any) -> Detections:
    """A server's reply, with its padding restored."""
    fields, has_more = cpu_kernels().unpack_arrays(message.SerializeToString(), FIELDS)
    return from_fields(fields | _masks_and_names(message) if has_more else fields)


def unpack_as_one_image(name: str, message: Any) -> Detections:
    """A caller's message, checked. Padding could take far more memory than the message did.

    Its `masks` are still one for each of the message's images.
    """
    total, sizes = sum(message.counts), Sizes(message.rotated, message.extra_count, message.keypoint_count)
    for size_name, size in sizes._asdict().items():
        checks.integer(f"{name}.{size_name}", int(size), 0, _MAX_CHANNELS)
    if message.masks and len(message.masks) != len(message.counts):
        raise InvalidInput(f"{name} must have masks for every image, or for none")
    fields: dict[str, Any] = {}
    for field in PER_DETECTION:
        sent_as = "classes" if field.name == "indices" else field.name  # A merge reads no indices.
        data, shape = getattr(message, sent_as), (1, total, *sizes.entry(field))
        if len(data) != (needed := math.prod(shape) * field.dtype.itemsize):
            raise InvalidInput(
                f"{name}.{sent_as} must have {needed} bytes to match its counts, got {len(data)}"
            )
        fields[field.name] = np.ndarray(shape, field.dtype, data)
    invalid_count = sum(checks.each(f"{name}.invalid_counts", message.invalid_counts[:], checks.integer))
    fields["counts"] = fields["valid_counts"] = np.array([total], np.int32)
    fields["invalid_counts"] = np.array([min(invalid_count, checks.INT32_MAX)], np.int32)
    fields["truncated"] = np.array([any(message.truncated)])
    return from_fields(fields | _masks_and_names(message))


def field_specs(
    rotated: bool = False, extra_count: int = 0, keypoint_count: int = 0
) -> dict[str, tuple[np.dtype[Any], tuple[int, ...]]]:
    """Each array's dtype, and its shape for one image, where -1 stands for the number of detections."""
    sizes = Sizes(rotated, extra_count, keypoint_count)
    per_image = {field.name: (field.dtype, ()) for field in PER_IMAGE}
    return {**per_image, **{field.name: (field.dtype, (-1, *sizes.entry(field))) for field in PER_DETECTION}}


def _masks_and_names(message: Any) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    if known := KNOWN_NAMES.get(message.known_names):
        attributes["class_names"] = known
    elif message.class_names:
        attributes["class_names"] = dict(message.class_names)
    if message.masks:
        attributes["masks"] = tuple(map(_unpack_masks, message.masks, message.counts))
    return attributes


def _unpack_masks(message: Any, count: int) -> Masks:
    data, bits = message.windows, np.frombuffer(message.bits, np.uint8)
    if len(data) != 16 * count:
        raise InvalidInput(f"masks.windows must have {16 * count} bytes to match its count, got {len(data)}")
    windows = np.frombuffer(data, "<i4").reshape(count, 4)
    height, width = (
        checks.integer("masks.size", side, 0, _MAX_MASK_SIDE)
        for side in (message.size.height, message.size.width)
    )
    is_sane = (windows[:, 2:] >= 0).all() and (abs(windows.astype(np.int64)) <= _MAX_MASK_SIDE).all()
    if not is_sane or byte_counts(windows).sum(dtype=np.float64) != len(bits):
        raise InvalidInput(
            f"masks.windows must describe the {len(bits)} bytes of masks.bits, got {checks.shown(windows)}"
        )
    return Masks((height, width), windows, bits)
