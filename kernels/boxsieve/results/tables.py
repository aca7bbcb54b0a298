"""Results as short tables of text."""

from itertools import islice, starmap
from typing import Any
from unicodedata import east_asian_width

from boxsieve.basics.checks import counted, printable
from boxsieve.results import geometry
from boxsieve.results.export import HostImage

_MOST_IMAGES = 4


def _summary(image: HostImage) -> str:
    text = f"{counted(len(image), 'detection')} from {counted(image.valid_count, 'candidate')}"
    if image.truncated:
        text += ", cut short by a limit"
    if image.invalid_count:
        dropped = counted(image.invalid_count, "row")
        text += f"; dropped {dropped} with a NaN score or a box that is not finite"
    return text


def _columns(image: HostImage) -> dict[str, list[str]]:
    boxes = image.boxes
    places = [1 if abs(boxes[:, :4]).max(initial=0) > 2 else 4] * 4 + [3]  # For pixels, or for fractions.
    return {
        "class": list(map(str, image.classes.tolist())),
        **({} if image.class_names is None else {"name": list(map(printable, image.names))}),
        "score": [f"{score:.3f}" for score in image.scores.tolist()],
        **{
            name: [f"{value:.{places[side]}f}" for value in boxes[:, side].tolist()]
            for side, name in enumerate(geometry.column_names(boxes))
        },
        "row": list(map(str, image.indices.tolist())),
    }


def _aligned(title: str, cells: list[str]) -> list[str]:
    cells = [title, *cells]
    widths = [len(cell) + sum(east_asian_width(letter) in "WF" for letter in cell) for cell in cells]
    widest = max(widths)
    gaps = [" " * (widest - width) for width in widths]
    return [cell + gap if title == "name" else gap + cell for cell, gap in zip(cells, gaps, strict=True)]


def image_table(image: HostImage, max_rows: int | None) -> str:
    lines, shown = [_summary(image)], image[:max_rows]
    if len(shown):
        lines += map("  ".join, zip(*starmap(_aligned, _columns(shown).items()), strict=True))
    if len(shown) < len(image):
        lines.append(f"and {len(image) - len(shown):,} more")
    return "\n".join(lines)


def batch_table(found: Any) -> str:
    tables = [f"image {number}: {image}" for number, image in enumerate(islice(found, _MOST_IMAGES))]
    more = [f"and {counted(len(found) - _MOST_IMAGES, 'more image')}"] * (len(found) > _MOST_IMAGES)
    return "\n".join(tables + more) or "no images"
