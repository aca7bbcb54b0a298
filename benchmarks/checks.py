"""Whether two contenders gave the same answer."""

from collections import Counter
from collections.abc import Hashable, Iterable

import numpy as np

from boxsieve import Detections

# What rounding near the IoU threshold can explain: one box swapped for another, or this share of them.
_SWAP, _ROUNDING_SHARE = 2, 0.002


class Mismatch(Exception):
    """A contender gave a wrong answer, so its time means nothing."""


def same_items(ours: Iterable[Hashable], theirs: Iterable[Hashable], excuse: str = "") -> str:
    """Compare in any order, and return a remark on any difference. A few pass if the peer has an `excuse`."""
    mine, other = Counter(ours), Counter(theirs)
    if not mine:
        raise Mismatch("boxsieve found nothing, so there is nothing to compare")
    missing, extra = (mine - other).total(), (other - mine).total()
    if not missing and not extra:
        return ""
    difference = f"lacks {missing} of our {mine.total():,} and has {extra} more"
    if not excuse or missing + extra > max(_SWAP, _ROUNDING_SHARE * mine.total()) or not mine & other:
        raise Mismatch(difference)
    return f"{difference} ({excuse})"


def as_tables(found: Detections) -> list[np.ndarray]:
    """Per image, rows of x1, y1, x2, y2, score, class."""
    return [np.column_stack([image.boxes, image.scores, image.classes]) for image in found]


def same_tables(ours: Iterable[np.ndarray], theirs: Iterable[np.ndarray], excuse: str = "") -> str:
    def items(tables: Iterable[np.ndarray]) -> list[tuple[float, ...]]:
        return [(image, *row) for image, table in enumerate(tables) for row in table.tolist()]

    return same_items(items(ours), items(theirs), excuse)
