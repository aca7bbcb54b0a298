"""COCO's compressed run lengths, from a mask's crop alone."""

import numpy as np

from boxsieve.basics.arrays import Array

_DIGIT_BITS, _MOST_DIGITS = 5, 11
_SIGN, _MORE, _ZERO = 16, 32, ord("0")


def coco_counts(size: tuple[int, int], x: int, y: int, crop: Array) -> str:
    """Runs go down each column in turn, and the first is of pixels that are off."""
    height, width = size
    columns, rows = np.diff(crop.T, axis=1, prepend=False, append=False).nonzero()
    # A run that reaches a column's foot goes on at the head of the next, so two edges there cancel.
    edges, repeats = np.unique((x + columns) * height + (y + rows), return_counts=True)
    runs = np.diff(edges[(repeats == 1) & (edges < height * width)], prepend=0, append=height * width)
    runs[3:] -= runs[1:-2].copy()
    # Each number is signed digits of five bits, lowest first, with a flag on all but the last.
    shifted = runs[:, None] >> _DIGIT_BITS * np.arange(_MOST_DIGITS)
    digits, rest = shifted & (1 << _DIGIT_BITS) - 1, shifted >> _DIGIT_BITS
    goes_on = np.where(digits & _SIGN, rest != -1, rest != 0)
    is_written = np.arange(_MOST_DIGITS) <= goes_on.argmin(axis=1)[:, None]
    text: bytes = (digits + _MORE * goes_on + _ZERO)[is_written].astype(np.uint8).tobytes()
    return text.decode("ascii")
