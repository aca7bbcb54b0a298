"""Turns a photo into a network's input, by the same axes that `photos` undoes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxsieve.basics import checks
from boxsieve.basics.errors import InvalidInput
from boxsieve.basics.photo_files import as_photo
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.photos import Axis, photo_axes
from boxsieve.heads.table import with_defaults

_WEIGHT_BITS = 11


class Pixels(NamedTuple):
    """What a family's own code gives its network: (pixel - mean) / std, and the grey that it pads with."""

    channel_order: str
    mean: float | Sequence[float]
    std: float | Sequence[float]
    padding: int = 0


_YOLO = Pixels("rgb", 0, 255, 114)
_IMAGENET = Pixels("rgb", (123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
_IMAGENET_BGR = Pixels("bgr", (103.53, 116.28, 123.675), (57.375, 57.12, 58.395))
# The models of any other layout differ among themselves.
_PIXELS = {
    **dict.fromkeys(("yolov8", "yolov8_raw", "yolov5", "yolov5_raw", "end_to_end"), _YOLO),
    "yolox": Pixels("bgr", 0, 1, 114),
    "detr": _IMAGENET,
    "yunet": Pixels("bgr", 0, 1),
    "retinaface": Pixels("bgr", (104, 117, 123), 1),
    "scrfd": Pixels("rgb", 127.5, 128),
    "centerface": Pixels("rgb", 0, 1),
    "blazeface": Pixels("rgb", 127.5, 127.5),
    "picodet": _IMAGENET,
    "nanodet": _IMAGENET_BGR,
    "rtmdet": _IMAGENET_BGR._replace(padding=114),
}


def prepare_photo(head: HeadFields, photo: Any) -> NDArray[np.uint8]:
    if head.input_size is None:
        raise InvalidInput(
            "a photo cannot be resized without a size", cure="set ${input_size=(height, width)}"
        )
    pixels = np.asarray(as_photo(photo))
    x, y = photo_axes(with_defaults(head), pixels.shape[:2])
    columns, left, right, right_weight = _samples(x, head.input_size[1])
    rows, top, bottom, bottom_weight = _samples(y, head.input_size[0])
    # Bilinear, in OpenCV's integers and without smoothing, since that is what most detectors were trained on.
    whole, right_weight, bottom_weight = (
        1 << _WEIGHT_BITS,
        right_weight[:, None],
        bottom_weight[:, None, None],
    )
    upper, lower = (
        (line.take(left, 1) * (whole - right_weight) + line.take(right, 1) * right_weight) >> 4
        for line in (pixels[top], pixels[bottom])
    )
    family = _PIXELS.get(head.layout, _YOLO if head.layout == "rows" else _IMAGENET)
    prepared = np.full((*head.input_size, 3), family.padding, np.uint8)
    prepared[rows, columns] = (
        (upper * (whole - bottom_weight) >> 16) + (lower * bottom_weight >> 16) + 2
    ) >> 2
    return prepared


def _samples(axis: Axis, input_side: int) -> tuple[slice, NDArray[Any], NDArray[Any], NDArray[np.int32]]:
    """The input pixels that the photo covers, the two photo pixels around each, and the second's weight."""
    padding, gain, side = axis
    count = min(max(round(side / gain), 1), input_side)
    places = ((np.arange(count) + 0.5) * gain - 0.5).astype(np.float32).clip(0, side - 1)
    first = places.astype(np.int32)
    weights = np.rint((places - first) * (1 << _WEIGHT_BITS)).astype(np.int32)
    return slice(int(padding), int(padding) + count), first, np.minimum(first + 1, int(side) - 1), weights


def normalize_pixels(
    head: HeadFields,
    pixels: NDArray[np.uint8],
    channel_order: str | None,
    mean: float | Sequence[float] | None,
    std: float | Sequence[float] | None,
) -> NDArray[np.float32]:
    own = _PIXELS.get(head.layout)
    # A decoded YOLOX has the layout of YOLOv5, and OWL-ViT that of DETR, but not their pixels.
    if (
        own is None
        or (head.layout, head.resize) == ("yolov5", "top_left")
        or (head.layout, head.activation) == ("detr", "sigmoid")
    ):
        if channel_order is None or std is None:
            raise InvalidInput(
                f"models with this {head.layout} head differ in the pixels that they take",
                cure='set ${channel_order="rgb"} or ${channel_order="bgr"}; ${std=255} for values from '
                "0 to 1, or ${std=1} for 0 to 255; and any $mean to subtract first",
            )
        own = Pixels(channel_order, 0, std)
    order = checks.choice("channel_order", channel_order or own.channel_order, ("rgb", "bgr"))
    means = _per_channel("mean", own.mean if mean is None else mean, -255)
    stds = _per_channel("std", own.std if std is None else std, 1e-6)
    return (pixels[..., :: 1 if order == "rgb" else -1] - means) / stds


def _per_channel(name: str, value: Any, low: float) -> NDArray[np.float32]:
    values = value if checks.is_sequence(value) else [value]
    if len(values) not in (1, 3):
        raise checks.refuse(name, "one number, or one for each of three channels", value)
    return np.array([checks.number(name, each, low, 1e6) for each in values], np.float32)
