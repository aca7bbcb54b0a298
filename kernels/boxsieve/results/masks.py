"""`Masks`: one image's instance masks, each cropped and stored a bit a pixel."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from boxsieve.basics.arrays import Array, to_host
from boxsieve.results.run_lengths import coco_counts


def byte_counts(windows: Array) -> Array:
    """Of each row of (x, y, width, height)."""
    return (windows[:, 2].astype(np.int64) + 7) // 8 * windows[:, 3]


class Masks:
    """The masks of one image's n detections. `numpy.asarray(masks)` is bool [n, H, W].

    `masks[i]` is one of them as bool [H, W]. A slice, a list or a boolean array chooses some, as `Masks`.
    """

    __slots__ = ("_bits", "_size", "_starts", "_windows")

    def __init__(
        self, size: tuple[int, int], windows: Array, bits: Array, starts: Array | None = None
    ) -> None:
        """Internal. `windows` is int32 [n, 4], whose rows lie in `bits` from `starts`, or in turn."""
        if starts is None:
            starts = (sizes := byte_counts(windows)).cumsum() - sizes
        self._size, self._windows, self._bits, self._starts = size, windows, bits, starts

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), *self._size

    def __len__(self) -> int:
        return len(self._windows)

    def __repr__(self) -> str:
        return f"Masks(shape={self.shape})"

    def __getitem__(self, which: Any) -> Any:
        if hasattr(which, "__dlpack__"):
            which = to_host(which)[()]
        if isinstance(which, int | np.integer):
            return np.asarray(self[[which]])[0]
        return Masks(self._size, self._windows[which], self._bits, self._starts[which])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("masks are stored as bits, so an array of them is always a copy")
        dense = np.zeros(self.shape, np.bool_)
        for mask, (x, y, crop) in zip(dense, self.crops(), strict=True):
            mask[y : y + crop.shape[0], x : x + crop.shape[1]] = crop
        return dense if dtype is None else dense.astype(dtype, copy=False)

    def crops(self) -> Iterator[tuple[int, int, Array]]:
        """For each mask: the x and y of its crop's first pixel, and the crop as bool [h, w]."""
        full_height, full_width = self._size
        for (x, y, width, height), rows in zip(self._windows.tolist(), crop_bytes(self), strict=True):
            crop = np.unpackbits(
                rows.reshape(height, (width + 7) // 8), axis=1, count=width, bitorder="little"
            )
            left, top = max(x, 0), max(y, 0)  # A merge may have moved it over the edge.
            inside = crop[top - y : max(full_height - y, 0), left - x : max(full_width - x, 0)]
            yield left, top, inside.view(np.bool_)

    def rle(self) -> list[dict[str, Any]]:
        """COCO's compressed run lengths: a {"size": [H, W], "counts": text} for each mask."""
        return [{"size": list(self._size), "counts": coco_counts(self._size, *crop)} for crop in self.crops()]

    def packed(self) -> tuple[Array, Array]:
        """On the host: each crop's x, y, width and height as int32 [n, 4], and the crops' bytes in turn.

        A row of a crop has a bit for each pixel, the leftmost lowest, and is padded to whole bytes.
        """
        return self._windows, np.concatenate([np.empty(0, np.uint8), *crop_bytes(self)])


def crop_bytes(masks: Masks) -> list[Array]:
    """Each mask's bytes, on the host."""
    starts, sizes = masks._starts, byte_counts(masks._windows)
    if not sizes.any():
        return [np.empty(0, np.uint8)] * len(masks)
    first = int(starts.min())
    bits = to_host(masks._bits[first : int((starts + sizes).max())])
    return [
        bits[start : start + size]
        for start, size in zip((starts - first).tolist(), sizes.tolist(), strict=True)
    ]
