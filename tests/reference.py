"""The result contract in plain NumPy: slow, direct, and what the library's answers are compared with."""

from dataclasses import replace

import numpy as np

from boxsieve import Detections, Head, Options
from tests.reference_heads import decode, input_scale, is_rotated, photo_mapping
from tests.reference_overlap import F32, clipped, exp, greedy, ranked, rotated_overlap, soft, upright_overlap


@np.errstate(all="ignore")
def postprocess(inputs, head, options=None, *, image_sizes=None, **option_fields):
    head = Head(head) if isinstance(head, str) else head
    options = replace(options or Options(), **option_fields)
    batch = decode(inputs, head)
    sizes = (
        [None] * len(batch.scores) if image_sizes is None else [tuple(map(int, size)) for size in image_sizes]
    )
    images = [_one_image(batch, image, head, options, size) for image, size in enumerate(sizes)]
    for found, size in zip(images, sizes, strict=True):
        if size:
            move_to_photo(found, head, size)
    return _padded(images, batch, head, options.max_detections)


def _of_class(threshold, classes):
    return F32(threshold)[classes] if np.ndim(threshold) else np.full(classes.shape, F32(threshold))


def _labelled_rows(ids, scores, head, options):
    """For a rows head: each row's class [N, 1], which rows compete, and which are invalid."""
    lists = [len(one) for one in (options.score_threshold, options.iou_threshold) if np.ndim(one)]
    padding = ids < 0
    known = ids < min([*lists, head.class_count or 2**31])
    invalid = ~padding & (~known | np.isnan(scores[:, 0]))
    usable = ~padding & ~invalid
    classes = np.where(usable, ids, 0).astype(np.int64)[:, None]
    return classes, usable[:, None] & (classes != head.background_class), invalid


def _class_columns(scores, head, options):
    """For a head with a column per class: each entry's class, which compete, and the invalid rows."""
    columns = np.arange(scores.shape[1])
    background = head.background_class
    if background is None and head.layout == "detr":
        background = columns[-1]
    foreground = columns[columns != background]
    competing = np.zeros(scores.shape, bool)
    if options.multi_label:
        competing[:, foreground] = True
    elif len(foreground):
        competing[np.arange(len(scores)), foreground[scores[:, foreground].argmax(axis=1)]] = True
    return np.where(competing, columns, 0), competing, np.isnan(scores).any(axis=1)


def _select(batch, image, head, options, size):
    """The candidates' rows, classes, scores and boxes, by row and then class, and the invalid count."""
    scores = batch.scores[image]
    if batch.ids is None:
        classes, passing, invalid = _class_columns(scores, head, options)
    else:
        classes, passing, invalid = _labelled_rows(batch.ids[image], scores, head, options)
    passing &= scores > _of_class(options.score_threshold, classes)
    if options.classes is not None:
        passing &= np.isin(classes, options.classes)
    boxes = np.broadcast_to(batch.boxes[image], (*scores.shape, batch.boxes.shape[-1]))
    invalid |= (passing & ~np.isfinite(batch.boxes[image]).all(axis=-1)).any(axis=1)
    if size and not is_rotated(head):
        padding, factors = photo_mapping(head, size)
        corners = (boxes.reshape(*scores.shape, 2, 2) - padding) * factors
        passing &= ((corners.max(axis=2) > 0) & (corners.min(axis=2) < F32(size[::-1]))).all(axis=2)
    chosen = np.nonzero(passing & ~invalid[:, None])
    return chosen[0], classes[chosen], scores[chosen], boxes[chosen], invalid.sum()


def _suppress(boxes, scores, classes, order, head, options):
    """The kept candidates, their scores, and whether the limit cut the answer short."""
    method = options.method or ("none" if head.layout == "detr" else "greedy")
    if method.startswith("soft"):
        order = np.sort(order)  # Decayed scores tie by row and class, not by their first rank.
    boxes, scores, classes = boxes[order], scores[order], classes[order]
    thresholds, limit = _of_class(options.iou_threshold, classes), options.max_detections
    measure = rotated_overlap if is_rotated(head) else upright_overlap
    labels = np.unique(classes, return_inverse=True)[1]

    def class_has_room(kept, others):
        return np.bincount(labels[kept], minlength=len(labels))[labels[others]] < options.max_per_class

    def overlaps(kept, others):
        rivals = (options.class_agnostic | (classes[others] == classes[kept])) & (method != "none")
        overlap = np.zeros(len(others), F32)
        overlap[rivals] = measure(boxes[kept], boxes.take(others[rivals], axis=0), options.overlap)
        return overlap

    def decay(kept, others):
        overlap = overlaps(kept, others)
        if method == "soft_linear":
            return np.where(overlap > thresholds[others], 1 - overlap, F32(1))
        return np.where(overlap > 0, exp(F32(-1 / options.sigma) * overlap * overlap), F32(1))

    has_room = None if options.max_per_class is None else class_has_room
    if method.startswith("soft"):
        kept, final, cut = soft(scores, _of_class(options.score_threshold, classes), decay, limit, has_room)
        return order[kept], final, cut
    kept = greedy(len(order), lambda best, later: overlaps(best, later) > thresholds[later], limit, has_room)
    return order[kept], scores[kept], len(kept) == limit and kept.max(initial=-1) < len(order) - 1


def _one_image(batch, image, head, options, size):
    rows, classes, scores, boxes, invalid_count = _select(batch, image, head, options, size)
    order = ranked(scores)[: options.max_candidates]
    kept, kept_scores, cut = _suppress(boxes, scores, classes, order, head, options)
    extras = batch.extras[image, rows[kept]]
    keypoints = extras[:, : 3 * head.keypoint_count].reshape(len(kept), head.keypoint_count, 3).copy()
    keypoints[..., :2] *= input_scale(head)
    return {
        "counts": len(kept),
        "boxes": boxes[kept],
        "scores": kept_scores + F32(0),
        "classes": classes[kept],
        "indices": rows[kept],
        "extras": extras,
        "keypoints": keypoints,
        "valid_counts": len(rows),
        "invalid_counts": invalid_count,
        "truncated": cut or len(order) < len(rows),
    }


def move_to_photo(found, head, size):
    padding, factors = photo_mapping(head, size)
    boxes, keypoints = found["boxes"], found["keypoints"]
    if is_rotated(head):
        boxes[:, :2] = (boxes[:, :2] - padding) * factors
        boxes[:, 2:4] *= factors
    for points in [keypoints[..., :2]] + ([] if is_rotated(head) else [boxes[:, :2], boxes[:, 2:]]):
        points[...] = clipped((points - padding) * factors, F32(size[::-1]))


def _padded(images, batch, head, limit):
    width = max((found["counts"] for found in images), default=0) if limit is None else limit
    shape = (len(images), width)
    fields = {
        "boxes": np.zeros((*shape, batch.boxes.shape[-1]), F32),
        "scores": np.zeros(shape, F32),
        "classes": np.full(shape, -1, np.int32),
        "indices": np.full(shape, -1, np.int32),
        "extras": np.zeros((*shape, batch.extras.shape[-1]), F32),
        "keypoints": np.zeros((*shape, head.keypoint_count, 3), F32),
    }
    for image, found in enumerate(images):
        for name, array in fields.items():
            array[image, : found["counts"]] = found[name]
    for name in ("counts", "valid_counts", "invalid_counts", "truncated"):
        fields[name] = np.array([found[name] for found in images], bool if name == "truncated" else np.int32)
    return Detections(**fields)
