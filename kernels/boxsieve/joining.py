"""Joins the detections of a merge's sources into one float32 table.

A row holds the box, the weighted score, the class's int32 bits, the keypoints and the extras. Boxes and
keypoints are moved by their source's offset. CUDA twin: join_source in merge.cu.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boxsieve.detections import Array


class Source(NamedTuple):
    """One image's detections, without padding."""

    boxes: Array
    scores: Array
    classes: Array
    keypoints: Array  # [n, 3 * K]
    extras: Array
    x: float
    y: float
    weight: float

    @property
    def column_count(self) -> int:
        return int(self.boxes.shape[1] + 2 + self.keypoints.shape[1] + self.extras.shape[1])


@np.errstate(over="ignore", invalid="ignore")
def join_on_host(sources: Sequence[Source]) -> Array:
    boxes, scores, classes, keypoints, extras, *placements = zip(*sources, strict=True)
    counts = [len(each) for each in scores]
    x, y, weight = np.repeat(np.array(placements, np.float32), counts, axis=1)
    box_end = boxes[0].shape[1]
    keypoint_end = box_end + 2 + keypoints[0].shape[1]

    table = np.empty((sum(counts), sources[0].column_count), np.float32)
    np.concatenate(boxes, out=table[:, :box_end])
    np.multiply(np.concatenate(scores), weight, out=table[:, box_end])
    np.concatenate(classes, out=table.view(np.int32)[:, box_end + 1])
    np.concatenate(keypoints, out=table[:, box_end + 2 : keypoint_end])
    np.concatenate(extras, out=table[:, keypoint_end:])
    for column in (*((0, 2) if box_end == 4 else (0,)), *range(box_end + 2, keypoint_end, 3)):
        table[:, column] += x
        table[:, column + 1] += y
    return table
