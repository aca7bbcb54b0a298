"""One image's `Masks` as a message, and back."""

import numpy as np

from boxsieve import InvalidInput, Masks
from boxsieve.engine import checks, masks
from boxsieve_protos.v1 import postprocess_pb2 as pb

_MOST_PIXELS = 2**26  # Along one axis.


def encode_masks(found: Masks, message: pb.Masks) -> None:
    windows, bits = masks.packed(found)
    _, message.size.height, message.size.width = found.shape
    message.windows, message.bits = windows.tobytes(), bits.tobytes()


def decode_masks(message: pb.Masks, count: int) -> Masks:
    """`count` is the image's detections."""
    data, bits = message.windows, np.frombuffer(message.bits, np.uint8)
    if len(data) != 16 * count:
        raise InvalidInput(f"masks.windows must have {16 * count} bytes to match its count, got {len(data)}")
    windows = np.frombuffer(data, "<i4").reshape(count, 4)
    height, width = (
        checks.integer("masks.size", side, 0, _MOST_PIXELS)
        for side in (message.size.height, message.size.width)
    )
    is_sane = (windows[:, 2:] >= 0).all() and (abs(windows.astype(np.int64)) <= _MOST_PIXELS).all()
    if not is_sane or masks.byte_counts(windows).sum(dtype=np.float64) != len(bits):
        raise InvalidInput(
            f"masks.windows must describe the {len(bits)} bytes of masks.bits, got {checks.shown(windows)}"
        )
    return Masks((height, width), windows, bits)
