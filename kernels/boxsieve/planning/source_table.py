"""Joins the detections of a merge's sources into one float32 table.

A row holds the box, the weighted score, the class's int32 bits, the score as it came, the keypoints and the
extras. Boxes and keypoints are moved by their source's offset. CUDA twin: join_source in merge.cu.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.results.fields import real_slots
from boxsieve.results.geometry import positions


class Part(NamedTuple):
    """A padded batch, each image of which is a source."""

    counts: Array  # On the host.
    arrays: tuple[Array, ...]  # For each of the above, as [B, M, columns].


class Sources(NamedTuple):
    parts: Sequence[Part]
    counts: Array  # Per source.
    placements: Array  # Per source: x, y and weight, as float32.

    @property
    def widths(self) -> list[int]:
        """The table's columns for each of a part's arrays."""
        return [array.shape[2] for array in self.parts[0].arrays]

    @property
    def table_shape(self) -> tuple[int, int]:
        return int(self.counts.sum()), sum(self.widths)


def _without_padding(part: Part) -> list[Array]:
    if len(part.counts) == 1:
        return [array[0, : part.counts[0]] for array in part.arrays]
    image_count, width, _ = part.arrays[0].shape
    real = np.flatnonzero(real_slots(part.counts, width))
    return [array.reshape(image_count * width, array.shape[2]).take(real, axis=0) for array in part.arrays]


@np.errstate(over="ignore", invalid="ignore")
def join_on_host(sources: Sources) -> Array:
    table = np.empty(sources.table_shape, np.float32)
    boxes, scores, classes, bounds, keypoints, extras = np.split(
        table, np.cumsum(sources.widths[:-1]), axis=1
    )
    columns = zip(*map(_without_padding, sources.parts), strict=True)
    for target, pieces in zip(
        (boxes, scores, classes.view(np.int32), bounds, keypoints, extras), columns, strict=True
    ):
        np.concatenate(pieces, out=target)

    x, y, weight = np.repeat(sources.placements.T, sources.counts, axis=1)[..., None]
    scores *= weight
    for points, step in ((positions(boxes), 2), (keypoints, 3)):
        for column in range(0, points.shape[1], step):
            points[:, column : column + 1] += x
            points[:, column + 1 : column + 2] += y
    return table
