"""A candidate as suppression sees it, and how much two of them overlap. CUDA twin: overlap.cuh."""

from typing import Any, NamedTuple

import numpy as np

from boxsieve.cpu.decode import decode_box, for_class, has_plain_corners, label_of, plain_corners
from boxsieve.cpu.jit import HALF, ZERO, Float, Record, Vector, f32, inlined, step
from boxsieve.cpu.keys import NUMBER_MASK, position_of
from boxsieve.cpu.memory import element_at, prefetch
from boxsieve.cpu.rotated import Pose, hull_and_pose, rotated_intersection
from boxsieve.planning.job import BoxFormat, CornerRule, Method, Overlap

# The hull is x1, y1, x2, y2. The fields of a Pose are set only when boxes are rotated.
SHAPE = np.dtype(
    [
        *((name, np.float32) for name in ("x1", "y1", "x2", "y2", "area", "iou_threshold")),
        ("label", np.int64),
        *((name, np.float32) for name in Pose._fields),
    ],
    align=True,
)


class Match(NamedTuple):
    """The kept box that suppresses a candidate."""

    position: int
    claim: Float


NO_MATCH = Match(-1, f32(-1))


@inlined
def set_shape(job: Record, image: int, key: int, shape: Record) -> None:
    row, column = position_of(job, key)
    shape.label = label_of(job, image, row, column)
    shape.iou_threshold = for_class(job.iou_thresholds, job.iou_threshold, shape.label)
    box = decode_box(job, image, row, column)
    x1, y1, x2, y2 = box.sides
    if job.box_format == BoxFormat.CXCYWHR:
        (x1, y1, x2, y2), pose = hull_and_pose(box)
        shape.x, shape.y, shape.half_width, shape.half_height, shape.sine, shape.cosine = pose
        shape.area = box.width * box.height
    elif job.corner_rule == CornerRule.ZERO_AREA:
        shape.area = max(box.width, ZERO) * max(box.height, ZERO)
    else:
        if job.corner_rule == CornerRule.REORDERED:
            x1, y1, x2, y2 = min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
        shape.area = (x2 - x1) * (y2 - y1)
    shape.x1, shape.y1, shape.x2, shape.y2 = x1, y1, x2, y2


@step
def set_shapes(job: Record, image: int, keys: Vector, shapes: Vector) -> None:
    """Apart from suppression's branches, the cache misses of many boxes overlap."""
    is_plain = has_plain_corners(job) and job.corner_rule == CornerRule.AS_GIVEN
    if not is_plain or job.scores.column_count != 1 or job.iou_thresholds.address:
        for i in range(len(keys)):
            set_shape(job, image, keys[i], shapes[i])
        return
    first, gap, threshold = element_at(job.boxes, image, 0, 0), job.boxes.row_stride, job.iou_threshold
    for key in keys:
        prefetch(first + (key & NUMBER_MASK) * gap)
    for i in range(len(keys)):
        row, shape = keys[i] & NUMBER_MASK, shapes[i]
        x1, y1, x2, y2 = plain_corners(first + row * gap)
        shape.x1, shape.y1, shape.x2, shape.y2, shape.area = x1, y1, x2, y2, (x2 - x1) * (y2 - y1)
        shape.iou_threshold, shape.label = threshold, label_of(job, image, row, 0)


@step
def _centre_penalty(a: Record, b: Record) -> Float:
    dx, dy = ((a.x1 + a.x2) - (b.x1 + b.x2)) * HALF, ((a.y1 + a.y2) - (b.y1 + b.y2)) * HALF
    width, height = max(a.x2, b.x2) - min(a.x1, b.x1), max(a.y2, b.y2) - min(a.y1, b.y1)
    return (dx * dx + dy * dy) / (width * width + height * height)


@step
def _shared_when_rotated(kept: Record, candidate: Record) -> Float:
    a, b = (kept, candidate) if kept.area <= candidate.area else (candidate, kept)
    return rotated_intersection(
        Pose(a.x, a.y, a.half_width, a.half_height, a.sine, a.cosine),
        a.area,
        Pose(b.x, b.y, b.half_width, b.half_height, b.sine, b.cosine),
    )


@inlined
def overlap_of(job: Record, kept: Record, candidate: Record) -> Float:
    """NaN where it is undefined, which exceeds no threshold."""
    width = min(kept.x2, candidate.x2) - max(kept.x1, candidate.x1)
    height = min(kept.y2, candidate.y2) - max(kept.y1, candidate.y1)
    shared = ZERO
    if min(width, height) > ZERO:
        shared = (
            _shared_when_rotated(kept, candidate) if job.box_format == BoxFormat.CXCYWHR else width * height
        )
    elif job.least_iou >= ZERO:
        return ZERO
    if job.overlap == Overlap.IOS:
        return shared / min(kept.area, candidate.area)
    iou = shared / ((kept.area + candidate.area) - shared)
    return iou - _centre_penalty(kept, candidate) if job.overlap == Overlap.DIOU else iou


@inlined
def are_rivals(job: Record, a: Record, b: Record) -> Any:
    return job.class_agnostic != 0 or a.label == b.label


@inlined
def consider(job: Record, kept: Vector, position: int, candidate: Record, best: Match) -> Match:
    """`best`, or the kept box at `position` if it suppresses the candidate and has the better claim to it.

    Fusion prefers the larger overlap. After that the earlier box wins.
    """
    other = kept[np.uint64(position)]
    if not are_rivals(job, other, candidate):
        return best
    overlap = overlap_of(job, other, candidate)
    if not overlap > candidate.iou_threshold:
        return best
    claim = overlap if job.method == Method.FUSE else ZERO
    return (
        Match(position, claim)
        if claim > best.claim or (claim == best.claim and position < best.position)
        else best
    )


@inlined
def is_settled(job: Record, best: Match) -> Any:
    """Whether a search can stop. Plain suppression does not care which box it was."""
    return best.position >= 0 and job.method == Method.GREEDY
