"""Undoes the resize that turned each photo into the network's input."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.basics import checks
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields, is_rotated
from boxsieve.heads.input_sizes import Size, check_input_size, square_input
from boxsieve.heads.table import LAYOUTS, with_defaults

MAX_PHOTO_SIDE = 2**16
_MOST_SIZES_IN_A_KEY = 128

Axis = tuple[float, float, float]
"""Padding, gain and side: a photo coordinate is (input coordinate - padding) * gain, within [0, side]."""


@lru_cache(maxsize=256)
def input_picture(head: HeadFields, row_count: int) -> Size | None:
    """What coordinates refer to without photo sizes, as in `Detections.image_sizes`."""
    if head.input_size is not None:
        return head.input_size
    layout, is_normalized = LAYOUTS[head.layout], with_defaults(head).normalized
    if layout.takes_any_scores and not is_normalized:
        return None  # A model may have mapped these to the photo itself.
    return (None if is_normalized else square_input(head, row_count)) or (0, 0)


def plain_sizes(image_sizes: Any) -> tuple[Size, ...] | None:
    """As a key, if they are a few tuples of Python's ints, which nothing unlike them can equal."""
    if type(image_sizes) not in (list, tuple) or len(image_sizes) > _MOST_SIZES_IN_A_KEY:
        return None
    for size in image_sizes:
        if type(size) is not tuple or len(size) != 2 or type(size[0]) is not int or type(size[1]) is not int:
            return None
    return tuple(image_sizes)


def photo_table(head: HeadFields, image_sizes: Any, image_count: int, row_count: int) -> NDArray[np.float32]:
    """The x and y `Axis` of each image, as [B, 2, 3]."""
    is_list = checks.is_sequence(image_sizes)
    if not is_list or len(image_sizes) != image_count or not all(map(checks.is_sequence, image_sizes)):
        rule = f"one (height, width) for each of the {image_count} images, such as [(1080, 1920)]"
        raise checks.refuse("image_sizes", rule, image_sizes)
    sizes = checks.each("image_sizes", image_sizes, checks.size)
    axes = {size: photo_axes(with_defaults(head), size) for size in sizes}
    if sizes:
        check_input_size(head, row_count, sizes[0])
    return np.array([axes[size] for size in sizes], np.float32).reshape(image_count, 2, 3)


def photo_axes(head: HeadFields, photo: Size) -> tuple[Axis, Axis]:
    resize = str(head.resize)
    if max(photo) > MAX_PHOTO_SIDE:
        cure = "run a larger photo as tiles, and join them with merge"
        raise checks.refuse("image_sizes", f"at most {MAX_PHOTO_SIDE:,} pixels a side", photo, cure)
    if resize == "unknown":
        raise InvalidInput(
            "is unknown, since the model's file does not say how a photo becomes its input",
            field="resize",
            cure='set ${resize="letterbox"} if photos were centred and padded, as for YOLOv5 to YOLOv8; '
            '${resize="top_left"} if padded at the right and bottom, as for YOLOX; or ${resize="stretch"}',
        )
    if head.input_size is None and not (resize == "stretch" and head.normalized):
        raise InvalidInput(
            "was given, but the resize cannot be undone",
            field="image_sizes",
            cure="that needs ${input_size=(height, width)}, unless the head is normalized and has "
            '${resize="stretch"}',
        )
    network = head.input_size or (1, 1)
    fit = min(network[0] / photo[0], network[1] / photo[1])
    y, x = (_axis(resize, side, input_side, fit) for side, input_side in zip(photo, network, strict=True))
    if is_rotated(head) and resize == "stretch" and x[1] != y[1]:
        raise InvalidInput(
            f"a photo of size {photo} was stretched unequally, so its rotated boxes are no rectangles",
            cure="letterbox the photo, or leave out $image_sizes",
        )
    return x, y


def _axis(resize: str, side: int, input_side: int, fit: float) -> Axis:
    if resize == "stretch":
        return 0, side / input_side, side
    if resize == "top_left":
        return 0, 1 / fit, side
    resized = max(round(side * fit), 1)
    return round((input_side - resized) / 2 - 0.1), side / resized, side
