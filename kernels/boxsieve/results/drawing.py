"""Drawing boxes, masks and keypoints on a photo."""

import colorsys
import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from boxsieve.basics.checks import printable
from boxsieve.basics.errors import InvalidInput
from boxsieve.basics.photo_files import as_photo
from boxsieve.results import geometry
from boxsieve.results.export import HostImage
from boxsieve.results.masks import Masks

Colour = tuple[int, ...]

_VISIBLE = 0.5
_MASK_OPACITY = 120
# Which of COCO's 17 body keypoints are joined: the face, the arms, the trunk and the legs.
_BODY_LINES = ((3, 1, 0, 2, 4), (9, 7, 5, 6, 8, 10), (5, 11, 12, 6), (15, 13, 11), (16, 14, 12))


def _check_coordinates(image_size: tuple[int, int] | None, photo_size: tuple[int, int]) -> None:
    if image_size is None or image_size == photo_size:
        return
    height, width = photo_size
    where = "are in pixels of a {} x {} picture".format(*image_size)
    raise InvalidInput(
        f"did not describe this photo of {height} x {width}, so the detections "
        + (where if all(image_size) else "are in the coordinates of the network's input"),
        field="image_sizes",
        cure=f"post-process with ${{image_sizes=[({height}, {width})]}} to get them in the photo's pixels",
    )


def draw(original: Any, found: HostImage, font_file: Path | None) -> Image.Image:
    """Better detections go on top."""
    photo, classes = as_photo(original), found.classes.tolist()
    _check_coordinates(found.image_size, (photo.height, photo.width))
    labels = found.names
    canvas = ImageDraw.Draw(photo)
    stroke = max(2, round(max(photo.size) / 450))
    font = _font(font_file, 8 * stroke)
    worst_first = range(len(classes) - 1, -1, -1)
    boxes, reach = found.boxes.astype(np.float64), 4 * max(photo.size)
    # Boxes may come unclipped, and Pillow's time grows with a line's length, seen or not.
    boxes[:, :4] = boxes[:, :4].clip(-reach, reach)
    outlines = [list(map(tuple, corners)) for corners in geometry.corners(boxes).tolist()]
    colours = [_colour(class_id) for class_id in classes]
    if found.masks is not None:
        _tint(photo, found.masks, colours)
    for at in worst_first:
        canvas.line(outlines[at] + outlines[at][:2], colours[at], stroke, joint="curve")
        _draw_keypoints(canvas, found.keypoints[at].tolist(), colours[at], stroke)
    for at in worst_first:
        text = f"{printable(labels[at])} {found.scores[at]:.2f}"
        width, height = canvas.textlength(text, font) + 4 * stroke, 11 * stroke
        x, y = min(outlines[at], key=lambda corner: corner[::-1])
        x, y = max(0, min(x - stroke / 2, photo.width - width)), max(0, min(y, photo.height) - height)
        canvas.rectangle((x, y, x + width, y + height), colours[at])
        canvas.text((x + 2 * stroke, y + height / 2), text, "black", font, anchor="lm")
    return photo


def _tint(photo: Image.Image, masks: Masks, colours: Sequence[Colour]) -> None:
    for (x, y, crop), colour in zip(masks[::-1].crops(), colours[::-1], strict=True):
        if crop.size:
            photo.paste(colour, (x, y), Image.fromarray(crop * np.uint8(_MASK_OPACITY)))


def _font(file: Path | None, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    try:
        return ImageFont.truetype(file, size) if file else ImageFont.load_default(size)
    except OSError as error:
        raise InvalidInput(f"needs a TrueType or OpenType file, got {file}: {error}", field="font") from None


def _draw_keypoints(
    canvas: ImageDraw.ImageDraw, keypoints: Sequence[Sequence[float]], colour: Colour, stroke: int
) -> None:
    seen = {at: (x, y) for at, (x, y, v) in enumerate(keypoints) if v >= _VISIBLE and math.isfinite(x + y)}
    for line in _BODY_LINES if len(keypoints) == 17 else ():
        for start, end in pairwise(line):
            if start in seen and end in seen:
                canvas.line((seen[start], seen[end]), colour, stroke)
    radius = 1.5 * stroke
    for x, y in seen.values():
        canvas.ellipse((x - radius, y - radius, x + radius, y + radius), "white", colour)


def _colour(class_id: int) -> Colour:
    hue = (0.5 + class_id * 0.618034) % 1  # steps of the golden ratio keep any few classes apart
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, 0.55, 1))
