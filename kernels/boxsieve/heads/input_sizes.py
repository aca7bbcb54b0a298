"""A decoded YOLO export has a row for each cell of its grids, so its rows tell the size of its input."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.grids import USUAL_STRIDES
from boxsieve.heads.layout import cells_covering
from boxsieve.heads.matching import axis_orders
from boxsieve.heads.table import LAYOUTS

Size = tuple[int, int]

_STRIDE_SETS = (USUAL_STRIDES, (*USUAL_STRIDES, 64), (4, *USUAL_STRIDES))
_LEAST_SIDE = 160  # The rows of smaller inputs are too often those of a tensor that was cut to its best.
_SMALL_SQUARES = (96, 128)  # But models for microcontrollers have these.
_MOST_SIDE = 4096
_USUAL_LONG_SIDES = (320, 416, 480, 512, 640, 768, 800, 960, 1024, 1280, 1536, 1920)


def _row_counts(head: HeadFields, size: Size, strides: tuple[int, ...]) -> set[int]:
    cells = sum(cells_covering(size[0], stride) * cells_covering(size[1], stride) for stride in strides)
    return {rows * cells for rows in LAYOUTS[head.layout].rows_per_cell}


def own_row_counts(head: HeadFields) -> set[int]:
    """Those that the head's `input_size` can give. Empty where rows say nothing of the size."""
    if head.input_size is None or head.strides:
        return set()
    stride_sets = (*_STRIDE_SETS, (4, *_STRIDE_SETS[1]))
    return {count for strides in stride_sets for count in _row_counts(head, head.input_size, strides)}


def _fitted(photo: Size, size: Size, block: int) -> Size:
    """The photo scaled to fit `size`, and padded only to whole blocks."""
    gain = min(size[0] / photo[0], size[1] / photo[1])
    height, width = (block * cells_covering(round(side * gain), block) for side in photo)
    return height, width


def square_input(head: HeadFields, row_count: int) -> Size | None:
    """The square that gives so many rows under the usual strides, if any does."""
    for rows_per_cell in LAYOUTS[head.layout].rows_per_cell:
        blocks = math.isqrt(row_count // (21 * rows_per_cell))  # Strides 8, 16 and 32 give 21 cells a block.
        if blocks and 21 * rows_per_cell * blocks**2 == row_count:
            return 32 * blocks, 32 * blocks
    return None


def implied_input_size(head: HeadFields, shape: Sequence[int], photos: Sequence[Size]) -> Size | None:
    """The square that an output's rows imply, unless a photo's own rectangle gives as many."""
    layout = LAYOUTS[head.layout]
    if not layout.rows_per_cell or head.strides:
        return None
    row_count = shape[axis_orders(head, layout.forms[0][0])[0].index("N")]
    square = square_input(head, row_count)
    sides = range(_LEAST_SIDE, _MOST_SIDE + 1, 32)
    rectangles = {_fitted(photo, (side, side), 32) for photo in photos if min(photo) > 0 for side in sides}
    is_ambiguous = any(
        size[0] != size[1] and row_count in _row_counts(head, size, USUAL_STRIDES) for size in rectangles
    )
    return None if is_ambiguous else square


def _likely_inputs(size: Size, photo: Size) -> Iterator[tuple[Size, tuple[int, ...]]]:
    """With their strides, the likeliest first."""
    yield from ((_fitted(photo, size, strides[-1]), strides) for strides in _STRIDE_SETS)
    for strides in _STRIDE_SETS:
        block = strides[-1]
        sides = range(block * cells_covering(_LEAST_SIDE, block), _MOST_SIDE + 1, block)
        others = [(side, side) for side in sides] + [(side, max(size)) for side in sides if side < max(size)]
        others += [_fitted(photo, (side, side), block) for side in _USUAL_LONG_SIDES]
        yield from ((other, strides) for other in others if min(other) >= _LEAST_SIDE)
    yield from (((side, side), USUAL_STRIDES) for side in _SMALL_SQUARES)


@lru_cache(maxsize=256)
def check_input_size(head: HeadFields, row_count: int, photo: Size) -> None:
    """Refuses the rows of another input. A count that no likely input gives is that of a cut tensor."""
    size, own = head.input_size, own_row_counts(head)
    if size is None or not own or row_count in own:
        return
    for other, strides in _likely_inputs(size, photo):
        if row_count in _row_counts(head, other, strides):
            raise InvalidInput(
                f"is {size[0]} x {size[1]}, but the {row_count} rows of inputs are those of {other[0]} x "
                f"{other[1]} under the strides {strides}",
                field="input_size",
                cure=f"set ${{input_size={other}}}, or $strides if the model has others; if you cut the "
                "tensor to its best rows, keep one more",
            )
