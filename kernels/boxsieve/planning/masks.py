"""What the kernels need to draw masks: a window of pixels for each detection. Twin: common/masks.h."""

import ctypes
from collections.abc import Callable

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.planning.job import Int64, View, c_struct
from boxsieve.planning.plan import Tensor, signature
from boxsieve.results.fields import real_slots
from boxsieve.results.masks import byte_counts

WINDOW = np.dtype(
    [("start", "i8"), ("image", "i4"), ("slot", "i4"), ("pixels", "i4", 4), ("sampling", "f4", (2, 2))]
)


@c_struct
class MaskJob(ctypes.Structure):
    prototypes: View
    coefficients: View
    channel_stride: Int64
    line_count: Int64
    window_count: Int64
    byte_count: Int64
    windows: Int64
    bits: Int64


def list_windows(counts: Array, boxes: Array, photos: Array, cells_per_unit: Array) -> Array:
    """From host results and a `photo_table`. `cells_per_unit` is the prototypes' over the input's (x, y)."""
    images, slots = real_slots(counts, boxes.shape[1]).nonzero()
    padding, gain, side = np.moveaxis(photos.astype(np.float64), 2, 0)
    corners = np.ceil(boxes[images, slots].reshape(-1, 2, 2).astype(np.float64) - 0.5)
    first, end = np.moveaxis(corners.clip(0, side[images, None]), 1, 0)
    windows = np.empty(len(images), WINDOW)
    windows["image"], windows["slot"] = images, slots
    windows["pixels"] = np.hstack([first, np.maximum(end - first, 0)])
    windows["sampling"] = np.stack([cells_per_unit / gain, padding * cells_per_unit - 0.5], axis=2)[images]
    sizes = byte_counts(windows["pixels"])
    windows["start"] = sizes.cumsum() - sizes
    return windows


def mask_job(
    layout: Tensor,
    protos: Array,
    coefficients: Array,
    windows: Array,
    bits: Array,
    address: Callable[[Array], int],
) -> MaskJob:
    """`layout` is a plan's `prototypes`. The arrays are placed, and `windows` holds no empty one."""
    views = layout.view(0, 2, 3), Tensor("", *signature(coefficients)).view(0, 1, 2)
    views[0].address, views[1].address = address(protos), address(coefficients)
    counts = windows.nbytes // WINDOW.itemsize, bits.size
    return MaskJob(*views, layout.strides[1], layout.shape[2], *counts, address(windows), address(bits))
