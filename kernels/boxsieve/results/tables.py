"""Results as short tables of text."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from boxsieve.results import geometry
from boxsieve.results.export import Columns

_MOST_ROWS, _MOST_IMAGES = 10, 4


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """With whatever could steer a terminal, or start a line, written as an escape."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def summary(count: int, valid_count: int, invalid_count: int, truncated: bool) -> str:
    text = f"{counted(count, 'detection')} from {counted(valid_count, 'candidate')}"
    if truncated:
        text += ", cut short by a limit"
    if invalid_count:
        text += f"; dropped {counted(invalid_count, 'row')} with a NaN score or a box that is not finite"
    return text


def cells(image: Columns, most: int | None = None) -> list[Sequence[str]]:
    """A header, then a row for each detection."""
    boxes = image["boxes"][:most]
    places = [1 if abs(boxes[:, :4]).max(initial=0) > 2 else 4] * 4 + [3]  # For pixels, or for fractions.
    columns = {
        "class": map(str, image["classes"].tolist()),
        **({} if image["names"] is None else {"name": map(printable, image["names"])}),
        "score": (f"{score:.3f}" for score in image["scores"].tolist()),
        **{
            name: [f"{value:.{places[side]}f}" for value in boxes[:, side].tolist()]
            for side, name in enumerate(geometry.column_names(boxes))
        },
        "row": map(str, image["indices"].tolist()),
    }
    return [list(columns), *zip(*columns.values(), strict=False)]


def image_table(image: Columns, valid_count: int, invalid_count: int, truncated: bool) -> str:
    count, rows = len(image["scores"]), cells(image, _MOST_ROWS)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    justify = [str.ljust if name == "name" else str.rjust for name in rows[0]]
    lines = [
        "  ".join(pad(cell, width) for pad, cell, width in zip(justify, row, widths, strict=True))
        for row in rows
    ]
    more = [f"and {count - _MOST_ROWS:,} more"] * (count > _MOST_ROWS)
    return "\n".join([summary(count, valid_count, invalid_count, truncated), *lines * bool(count), *more])


def batch_table(found: Any) -> str:
    tables = [f"image {number}: {image}" for number, image in enumerate(islice(found, _MOST_IMAGES))]
    more = [f"and {counted(len(found) - _MOST_IMAGES, 'more image')}"] * (len(found) > _MOST_IMAGES)
    return "\n".join(tables + more) or "no images"
