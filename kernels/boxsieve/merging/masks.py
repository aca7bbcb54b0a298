"""The masks of a merge: moved onto one canvas, and united within each group."""

from collections.abc import Sequence

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.basics.control import Control
from boxsieve.basics.errors import InvalidInput
from boxsieve.results.masks import Masks, byte_counts, crop_bytes


def joined_masks(sources: Sequence[Masks], offsets: Array) -> Masks:
    """On a canvas that just holds every source's image at its (x, y)."""
    if (offsets != offsets.round()).any() or abs(offsets).max() > 2**24:
        raise InvalidInput(
            f"must be whole pixels, up to {2**24}, to move masks", field="offsets", cure="round them"
        )
    shifts = offsets.astype(np.int32)
    windows, bits = zip(*map(Masks.packed, sources), strict=True)
    moved = np.concatenate(windows)
    moved[:, :2] += np.repeat(shifts, list(map(len, sources)), axis=0)
    height, width = (
        (shifts[:, ::-1] + [source.shape[1:] for source in sources]).max(axis=0, initial=0).tolist()
    )
    return Masks((height, width), moved, np.concatenate(bits))


def united_masks(masks: Masks, leaders: Array, kept: Array, control: Control) -> Masks:
    """For each row in `kept`, the union of the masks whose entry in `leaders` is that row."""
    windows, bits = masks.packed()
    members = np.flatnonzero((leaders >= 0) & windows[:, 2:].all(axis=1))
    slots = np.zeros(len(masks), np.intp)
    slots[kept] = np.arange(len(kept))
    slots, windows = slots[leaders[members]], windows[members]
    low, high = np.full((len(kept), 2), 2**30), np.full((len(kept), 2), -(2**30))
    np.minimum.at(low, slots, windows[:, :2])
    np.maximum.at(high, slots, windows[:, :2] + windows[:, 2:])
    hulls = np.where(np.tile(low < high, 2), np.hstack([low, high - low]), 0).astype(np.int32)
    byte_count = int(byte_counts(hulls).sum(dtype=np.float64))
    control.check_result_size(byte_count, len(bits))

    united = Masks(masks.shape[1:], hulls, np.zeros(byte_count, np.uint8))
    targets, pieces = crop_bytes(united), crop_bytes(masks[members])
    for slot, (x, y, _, height), piece in zip(slots.tolist(), windows.tolist(), pieces, strict=True):
        control.check_cancelled()
        left, top, _, hull_height = hulls[slot].tolist()
        rows = targets[slot].reshape(hull_height, -1)[y - top : y - top + height]
        _add_bits(rows, piece.reshape(height, -1), x - left)
    return united


def _add_bits(target: Array, rows: Array, x: int) -> None:
    """Sets the bits of `rows` in `target`, from its pixel `x` on."""
    first, shift = divmod(x, 8)
    target[:, first : first + rows.shape[1]] |= rows << shift
    carried = target[:, first + 1 : first + 1 + rows.shape[1]]
    carried |= rows[:, : carried.shape[1]] >> (8 - shift)


def from_dense(dense: Array) -> Masks:
    """From bool [n, H, W], each cropped to the pixels that are on."""
    windows, pieces = np.zeros((len(dense), 4), np.int32), [np.empty(0, np.uint8)]
    for window, mask in zip(windows, dense, strict=True):
        rows, columns = mask.any(axis=1).nonzero()[0], mask.any(axis=0).nonzero()[0]
        if len(rows):
            crop = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
            window[:] = columns[0], rows[0], *crop.shape[::-1]
            pieces.append(np.packbits(crop, axis=1, bitorder="little").ravel())
    return Masks(dense.shape[1:], windows, np.concatenate(pieces))
