"""The one place that tells a result's upright boxes from rotated ones."""

import numpy as np

from boxsieve.basics.arrays import Array

_UPRIGHT = ("x1", "y1", "x2", "y2")
_ROTATED = ("cx", "cy", "w", "h", "radians")
_CLOCKWISE = [[0, 1], [2, 1], [2, 3], [0, 3]]


def box_size(rotated: bool) -> int:
    return len(_ROTATED if rotated else _UPRIGHT)


def is_rotated(boxes: Array) -> bool:
    return bool(boxes.shape[-1] == len(_ROTATED))


def column_names(boxes: Array) -> tuple[str, ...]:
    return _ROTATED if is_rotated(boxes) else _UPRIGHT


def positions(boxes: Array) -> Array:
    """A view of the columns that move with a box, x and y in turn."""
    return boxes[..., :2] if is_rotated(boxes) else boxes


def corners(boxes: Array) -> Array:
    """[n, 4, 2] for host boxes [n, 4 or 5], going round each."""
    if not is_rotated(boxes):
        return boxes[:, _CLOCKWISE]
    cosine, sine = np.cos(boxes[:, 4]), np.sin(boxes[:, 4])
    along = np.stack([cosine, sine], axis=1) * boxes[:, 2:3] / 2
    across = np.stack([-sine, cosine], axis=1) * boxes[:, 3:4] / 2
    return boxes[:, None, :2] + np.stack(
        [along + across, along - across, -along - across, across - along], axis=1
    )


def hulls(boxes: Array) -> Array:
    """The upright box around each of host boxes [n, 4 or 5]."""
    if not is_rotated(boxes):
        return boxes
    points = corners(boxes)
    return np.hstack([points.min(axis=1), points.max(axis=1)])


def from_corners(points: Array) -> Array:
    """The rotated boxes [n, 5] that have these `corners`."""
    along, across = points[:, 0] - points[:, 3], points[:, 0] - points[:, 1]
    sides = np.hypot(*along.T), np.hypot(*across.T)
    return np.column_stack([points.mean(axis=1), *sides, np.arctan2(along[:, 1], along[:, 0])])
