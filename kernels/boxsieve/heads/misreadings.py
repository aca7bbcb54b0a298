"""Signs that a head contradicts its model, from shapes and from results that are already on the host."""

import warnings
from collections.abc import Iterator
from functools import lru_cache
from math import isqrt

from boxsieve.basics.arrays import Array
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.grids import USUAL_STRIDES, cells_covering
from boxsieve.heads.layouts import LAYOUTS
from boxsieve.heads.photos import Size
from boxsieve.heads.reading import is_normalized

LARGEST_FRACTION = 2  # A box may reach past the input's edge.
_BLOCK = USUAL_STRIDES[-1]
_LEAST_SIDE = (
    160  # Counts of rows that smaller inputs give are too often those of a tensor that was cut down.
)


class Misreading(UserWarning):
    """The head probably does not describe the model."""


def _cell_count(size: Size) -> int:
    return sum(cells_covering(size[0], stride) * cells_covering(size[1], stride) for stride in USUAL_STRIDES)


def _inputs_giving(head: HeadFields, row_count: int, long_side: int) -> Iterator[Size]:
    """Under the usual strides: a square, or a wide rectangle with this long side."""
    per_block = _cell_count((_BLOCK, _BLOCK))
    for rows in LAYOUTS[head.layout].rows_per_cell:
        blocks = row_count // (rows * per_block)
        square, short = _BLOCK * isqrt(blocks), _BLOCK * (blocks // cells_covering(long_side, _BLOCK))
        for size in ((square, square), (min(short, long_side), long_side)):
            if blocks and rows * _cell_count(size) == row_count:
                yield size


def square_input(head: HeadFields, row_count: int) -> Size | None:
    """The square input that gives so many rows, if any does."""
    return next((size for size in _inputs_giving(head, row_count, _BLOCK) if size[0] == size[1]), None)


def check_photos(head: HeadFields, row_count: int, photos: Array) -> str:
    """Refuses rows that the first photo's own rectangle explains, and words a warning for lesser doubts.

    Any other count may be that of other strides, or of a tensor that was cut down.
    """
    return (
        _check_row_count(head, row_count, (photos.item(0, 1, 2), photos.item(0, 0, 2))) if len(photos) else ""
    )


@lru_cache(maxsize=256)
def _check_row_count(head: HeadFields, row_count: int, photo: Size) -> str:
    size, per_cell = head.input_size, LAYOUTS[head.layout].rows_per_cell
    if size is None or row_count in (rows * _cell_count(size) for rows in per_cell):
        return ""
    fit = min(size[0] / photo[0], size[1] / photo[1])
    height, width = (_BLOCK * cells_covering(round(side * fit), _BLOCK) for side in photo)
    stated = f"is {size[0]} x {size[1]}, but the {row_count} rows of inputs are those of"
    if row_count in (rows * _cell_count((height, width)) for rows in per_cell):
        raise InvalidInput(
            f"{stated} {height} x {width}, which is the photo padded only to a multiple of {_BLOCK}",
            field="input_size",
            cure=f"set ${{input_size=({height}, {width})}}",
        )
    for other in _inputs_giving(head, row_count, max(size)):
        if min(other) >= _LEAST_SIDE:
            unless = "unless the model has other strides, or the rows were cut down"
            return f"input_size {stated} {other[0]} x {other[1]}; {unless}, correct input_size"
    return ""


def warn_of_fractions(head: HeadFields, photos: Array, counts: Array, boxes: Array) -> None:
    """`photos` is a `photo_table`, and the others are the result's."""
    if is_normalized(head) or LAYOUTS[head.layout].has_grids or not boxes.size:
        return
    # A box's last two numbers are its far corner or its size. The first box nearly always settles it.
    if boxes.item(0, 0, 2) > LARGEST_FRACTION * photos.item(0, 0, 1) or not counts.any():
        return
    if (boxes[..., 2:4] <= LARGEST_FRACTION * photos[:, None, :, 1]).all():
        warn(
            "the boxes look like fractions of the input, but were read as pixels; set "
            "normalized=True in the head"
        )


def warn(message: str) -> None:
    warnings.warn(message, Misreading, stacklevel=2)
