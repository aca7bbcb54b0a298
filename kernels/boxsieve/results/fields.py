"""The fields of a result, declared once for allocation, `Detections`, merging and both protocols."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from boxsieve.results.geometry import box_size, is_rotated

Outputs = tuple[tuple[str, tuple[int, ...]], ...]
"""The outputs that a call wants, each with the shape of one entry."""


class Field(NamedTuple):
    """`entry` is one detection's shape; a string stands for that attribute of `Sizes`."""

    name: str
    dtype: np.dtype[Any]
    singular: str = ""  # The name of a per-image field in `ImageDetections`.
    entry: tuple[int | str, ...] = ()
    padding: int = 0


_FLOAT, _INT = np.dtype(np.float32), np.dtype(np.int32)

PER_IMAGE = (
    Field("counts", _INT),
    Field("valid_counts", _INT, "valid_count"),
    Field("invalid_counts", _INT, "invalid_count"),
    Field("truncated", np.dtype(np.bool_), "truncated"),
)
PER_DETECTION = (
    Field("boxes", _FLOAT, entry=("box_size",)),
    Field("scores", _FLOAT),
    Field("classes", _INT, padding=-1),
    Field("indices", _INT, padding=-1),
    Field("extras", _FLOAT, entry=("extra_count",)),
    Field("keypoints", _FLOAT, entry=("keypoint_count", 3)),
)
FIELDS = PER_IMAGE + PER_DETECTION
OPERATORS_ONLY = (Field("wide_indices", np.dtype(np.int64)), Field("float_classes", _FLOAT))


class Sizes(NamedTuple):
    """What the shapes of entries depend on. The `Detections` message has fields of the same names."""

    rotated: bool
    extra_count: int
    keypoint_count: int

    @classmethod
    def of(cls, batch: Mapping[str, Any]) -> "Sizes":
        return cls(is_rotated(batch["boxes"]), batch["extras"].shape[2], batch["keypoints"].shape[2])

    @property
    def box_size(self) -> int:
        return box_size(self.rotated)

    def entry(self, field: Field) -> tuple[int, ...]:
        return tuple(getattr(self, size) if isinstance(size, str) else size for size in field.entry)

    def outputs(self) -> Outputs:
        return tuple((field.name, self.entry(field)) for field in FIELDS)


def real_slots(counts: np.ndarray[Any, Any], width: int) -> np.ndarray[Any, Any]:
    """[B, width]: true where an entry is not padding."""
    if not len(counts):  # An empty batch takes no memory, so nothing has limited its width.
        return np.empty((0, width), np.bool_)
    return np.arange(width) < counts[:, None]
