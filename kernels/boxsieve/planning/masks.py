"""What the kernels need to draw masks: a window of pixels for each detection. Twin: common/masks.h."""

from collections.abc import Callable
from typing import Any

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.planning.declarations import declared
from boxsieve.planning.job import View
from boxsieve.planning.plan import Tensor, signature
from boxsieve.results.masks import byte_counts

WINDOW = np.dtype(
    [("start", "i8"), ("image", "i4"), ("slot", "i4"), ("pixels", "i4", 4), ("sampling", "f4", (2, 2))]
)
MaskJob: Any = declared("common/masks.h", "MaskJob")


def sampling_of(photos: Array, cells_per_unit: Array) -> Array:
    """Each image's step and origin along x and y, from a `photo_table` and the cells in a unit of input."""
    padding, gain, _ = np.moveaxis(photos.astype(np.float64), 2, 0)
    return np.stack([cells_per_unit / gain, padding * cells_per_unit - 0.5], axis=2)


def list_windows(images: Array, slots: Array, boxes: Array, sides: Array, sampling: Array) -> Array:
    """The pixels whose centres are in `boxes`. `sides` is each image's width and height."""
    corners = np.ceil(boxes.reshape(-1, 2, 2).astype(np.float64) - 0.5).clip(0, sides[images, None])
    first, end = corners[:, 0], corners[:, 1]
    windows = np.empty(len(images), WINDOW)
    windows["image"], windows["slot"], windows["sampling"] = images, slots, sampling[images]
    windows["pixels"] = np.hstack([first, np.maximum(end - first, 0)])
    sizes = byte_counts(windows["pixels"])
    windows["start"] = sizes.cumsum() - sizes
    return windows


def mask_job(
    layout: Tensor,
    protos: Array,
    coefficients: Array | None,
    windows: Array,
    bits: Array,
    address: Callable[[Array], int],
) -> MaskJob:
    """`layout` is a plan's `prototypes`. The arrays are placed, and `windows` holds no empty one."""
    cells, weights = layout.view(0, 2, 3), View(column_count=1)
    cells.address = address(protos)
    if coefficients is not None:
        weights = Tensor("", *signature(coefficients)).view(0, 1, 2)
        weights.address = address(coefficients)
    counts = windows.nbytes // WINDOW.itemsize, bits.size
    return MaskJob(
        cells, weights, layout.strides[1], layout.shape[2], *counts, address(windows), address(bits)
    )
