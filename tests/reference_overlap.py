"""Overlap measures and suppression loops, written for clarity and sharing no code with the library."""

import numpy as np
import shapely

F32 = np.float32


def exp(values):
    """Rounded from float64, because NumPy's float32 exp differs from one processor to the next."""
    return np.exp(values, dtype=np.float64).astype(F32)


def clipped(values, high):
    """A value in range stays as it is, where `np.clip` may or may not change -0.0."""
    return np.where(values < 0, 0, np.where(values > high, high, values))


def corners_of_centres(boxes):
    centre, half = boxes[..., :2], boxes[..., 2:4] / F32(2)
    return np.concatenate([centre - half, centre + half], axis=-1)


def reordered(boxes):
    low, high = boxes[..., :2], boxes[..., 2:]
    return np.concatenate([np.minimum(low, high), np.maximum(low, high)], axis=-1)


def area_of(boxes):
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(box, others):
    width, height = (
        np.maximum(0, np.minimum(box[axis + 2], others[:, axis + 2]) - np.maximum(box[axis], others[:, axis]))
        for axis in (0, 1)
    )
    return width * height


def upright_overlap(box, others, measure="iou"):
    """The float32 overlap of one xyxy box with many; 0 for boxes that do not intersect."""
    shared = intersection(box, others)
    if measure == "ios":
        overlap = shared / np.minimum(area_of(box), area_of(others))
    else:
        overlap = shared / ((area_of(box) + area_of(others)) - shared)
    if measure == "diou":
        apart = ((box[:2] + box[2:]) - (others[:, :2] + others[:, 2:])) / F32(2)
        hull = np.maximum(box[2:], others[:, 2:]) - np.minimum(box[:2], others[:, :2])
        overlap = overlap - (apart * apart).sum(axis=1) / (hull * hull).sum(axis=1)
    return np.where(shared > 0, overlap, F32(0))


def polygons(boxes):
    x, y, width, height, angle = np.asarray(boxes, np.float64).T[..., None]
    along, across = width * [-0.5, 0.5, 0.5, -0.5], height * [-0.5, -0.5, 0.5, 0.5]
    cos, sin = np.cos(angle), np.sin(angle)
    return shapely.polygons(np.stack([x + along * cos - across * sin, y + along * sin + across * cos], -1))


def rotated_overlap(box, others, measure="iou"):
    """The float64 overlap of one cx, cy, w, h, radians box with many, by shapely."""
    overlap = np.zeros(len(others))
    solid = (others[:, 2:4] > 0).all(axis=1) & (box[2:4] > 0).all()
    reach = 0.51 * (np.hypot(*box[2:4]) + np.hypot(*others[:, 2:4].T))
    near = solid & (np.hypot(*(others[:, :2] - box[:2]).T) < reach)
    first, rest = polygons(box[None])[0], polygons(others[near])
    # Without snapping to a grid, GEOS can miss the intersection of boxes whose edges almost coincide.
    shared = shapely.area(shapely.intersection(first, rest, grid_size=1e-9))
    areas = shapely.area(rest)
    whole = np.minimum(first.area, areas) if measure == "ios" else first.area + areas - shared
    overlap[near] = shared / whole
    return overlap


def ranked(scores):
    """Positions by falling score, the lower position first on a tie."""
    return np.argsort(-scores, kind="stable")


def greedy(count, suppressed_by, limit=None, has_room=None):
    """The kept positions among `count` ranked candidates.

    `suppressed_by(kept, later)` says which of the positions `later` go because of position `kept`.
    `has_room(all_kept, later)` says which can still be kept; the others go and suppress nothing.
    """
    live, kept = np.arange(count), []
    while True:
        live = live[has_room(kept, live)] if has_room else live
        if not len(live) or len(kept) == limit:
            break
        kept.append(live[0])
        live = live[1:][~suppressed_by(live[0], live[1:])]
    return np.array(kept, np.int64)


def soft(scores, floors, decay, limit=None, has_room=None):
    """Soft-NMS, ties going to the lower position: the positions, their scores, and whether any is left."""
    scores, live, kept = scores.copy(), np.arange(len(scores)), []
    while True:
        live = live[has_room(kept, live)] if has_room else live
        if not len(live) or len(kept) == limit:
            break
        best = live[np.argmax(scores[live])]
        kept.append(best)
        live = live[live != best]
        scores[live] *= decay(best, live)
        scores[live[abs(scores[live]) < np.finfo(np.float32).tiny]] = 0
        live = live[scores[live] > floors[live]]
    kept = np.array(kept, np.int64)
    return kept, scores[kept], len(live) > 0
