"""The ten operators in plain NumPy, with boxsieve's choices where a peer's answer is not pinned."""

import math

import numpy as np

from tests.reference_overlap import (
    F32,
    area_of,
    clipped,
    corners_of_centres,
    exp,
    greedy,
    intersection,
    ranked,
    reordered,
    soft,
    upright_overlap,
)

quiet = np.errstate(all="ignore")


def _candidates(boxes, scores, threshold=None):
    """The ranked rows that have a finite box and a score above the threshold, if there is one."""
    passing = ~np.isnan(scores) if threshold is None else scores > F32(threshold)
    rows = np.flatnonzero(passing & np.isfinite(boxes).all(axis=1))
    return rows[ranked(scores[rows])]


def _kept(order, boxes, threshold, groups=None, limit=None, exceeds=np.greater, areas=None):
    """The greedy pass over the rows `order`. Two boxes without area have IoU 0/0, which exceeds nothing."""
    areas = area_of(boxes) if areas is None else areas

    def suppressed_by(best, later):
        best, later = order[best], order[later]
        shared = intersection(boxes[best], boxes[later])
        hit = exceeds(shared / ((areas[best] + areas[later]) - shared), F32(threshold))
        return hit if groups is None else hit & (groups[later] == groups[best])

    return order[greedy(len(order), suppressed_by, limit)]


def _if_positive(limit):
    return limit if limit > 0 else None


def get_valid_counts(data, score_threshold=0, id_index=0, score_index=1):
    valid = data[..., score_index].astype(F32) > F32(score_threshold)
    if id_index >= 0:
        valid &= data[..., id_index] >= 0
    out, out_indices = np.full_like(data, -1), np.full(data.shape[:2], -1, np.int32)
    for image, rows in enumerate(map(np.flatnonzero, valid)):
        out[image, : len(rows)], out_indices[image, : len(rows)] = data[image, rows], rows
    return valid.sum(axis=1, dtype=np.int32), out, out_indices


@quiet
def non_max_suppression(
    data,
    valid_count,
    indices,
    max_output_size=-1,
    iou_threshold=0.5,
    force_suppress=False,
    top_k=-1,
    coord_start=2,
    score_index=1,
    id_index=0,
    return_indices=True,
    invalid_to_bottom=False,
):
    out, out_indices = np.full_like(data, -1), np.full(data.shape[:2], -1, np.int32)
    counts = np.zeros((len(data), 1), np.int32)
    exceeds = np.greater_equal if iou_threshold > 0 else np.greater
    for image, count in enumerate(valid_count):
        rows = data[image, :count]
        boxes = rows[:, coord_start : coord_start + 4]
        order = _candidates(boxes, rows[:, score_index])[: _if_positive(top_k)]
        groups = None if force_suppress or id_index < 0 else rows[:, id_index]
        kept = _kept(order, reordered(boxes), iou_threshold, groups, _if_positive(max_output_size), exceeds)
        places = np.arange(len(kept)) if invalid_to_bottom else np.flatnonzero(np.isin(order, kept))
        out[image, places] = rows[kept]
        out_indices[image, : len(kept)] = indices[image, kept]
        counts[image] = len(kept)
    return (out_indices, counts) if return_indices else out


@quiet
def box_nms(
    data,
    overlap_thresh=0.5,
    valid_thresh=0,
    topk=-1,
    coord_start=2,
    score_index=1,
    id_index=-1,
    background_id=-1,
    force_suppress=False,
    in_format="corner",
    out_format="corner",
):
    if topk == 0:
        return data.copy()
    out, columns = np.full_like(data, -1), slice(coord_start, coord_start + 4)
    for image in np.ndindex(data.shape[:-2]):
        rows = data[image]
        given, ids = rows[:, columns], np.trunc(rows[:, id_index])
        boxes = corners_of_centres(given) if in_format == "center" else given
        sides = given[:, 2:] if in_format == "center" else given[:, 2:] - given[:, :2]
        areas = np.where((sides < 0).any(axis=1), 0, sides[:, 0] * sides[:, 1])
        order = _candidates(boxes, rows[:, score_index], valid_thresh)
        if id_index >= 0:
            order = order[ids[order] != background_id]
        groups = None if force_suppress or id_index < 0 else ids
        kept = _kept(order[: _if_positive(topk)], boxes, overlap_thresh, groups, areas=areas)
        out[image][: len(kept)] = rows[kept]
        if in_format != out_format:
            centres = np.hstack([(given[:, :2] + given[:, 2:]) / 2, sides])
            out[image][: len(kept), columns] = (centres if out_format == "center" else boxes)[kept]
    return out


def argwhere(condition):
    return np.argwhere(condition != 0).astype(np.int32)


def sparse_reshape(sparse_indices, prev_shape, new_shape):
    old, new = prev_shape.tolist(), new_shape.tolist()
    if -1 in new:
        new[new.index(-1)] = math.prod(old) // -math.prod(new)
    rows = []
    for row in sparse_indices.tolist():
        offset = sum(index * math.prod(old[axis + 1 :]) for axis, index in enumerate(row))
        rows.append([offset // math.prod(new[axis + 1 :]) % side for axis, side in enumerate(new)])
    dtype = sparse_indices.dtype
    return np.array(rows, dtype).reshape(len(rows), len(new)), np.array(new, dtype)


def nms(boxes, scores, iou_threshold):
    return batched_nms(boxes, scores, None, iou_threshold)


@quiet
def batched_nms(boxes, scores, idxs, iou_threshold):
    unranked = np.flatnonzero(np.isnan(scores) & np.isfinite(boxes).all(axis=1))
    return _kept(np.concatenate([unranked, _candidates(boxes, scores)]), boxes, iou_threshold, idxs)


@quiet
def onnx_nms(
    boxes, scores, max_output_boxes_per_class=0, iou_threshold=0.0, score_threshold=None, center_point_box=0
):
    selected = []
    for image, label in np.ndindex(scores.shape[:2]):
        corners = corners_of_centres(boxes[image]) if center_point_box else reordered(boxes[image])
        order = _candidates(corners, scores[image, label], score_threshold)
        kept = _kept(order, corners, iou_threshold, limit=max(max_output_boxes_per_class, 0))
        selected += [(image, label, row) for row in kept]
    return np.array(selected, np.int64).reshape(-1, 3)


@quiet
def combined_nms(
    boxes,
    scores,
    max_output_size_per_class,
    max_total_size,
    iou_threshold=0.5,
    score_threshold=-np.inf,
    pad_per_class=False,
    clip_boxes=True,
):
    image_count, _, class_count = scores.shape
    total = min(max_total_size, max_output_size_per_class * class_count) if pad_per_class else max_total_size
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
    out_boxes = np.zeros((image_count, total, 4), F32)
    out_scores, out_classes = np.zeros((2, image_count, total), F32)
    counts = np.zeros(image_count, np.int32)
    for image in range(image_count):
        found = []
        for label in range(class_count):
            own_boxes, own_scores = boxes[image, :, label], scores[image, :, label]
            order = _candidates(own_boxes, own_scores, score_threshold)
            kept = _kept(order, reordered(own_boxes), iou_threshold, limit=max_output_size_per_class)
            found += [(-own_scores[row], row, label) for row in kept]
        counts[image] = min(len(found), total)
        for place, (_, row, label) in enumerate(sorted(found)[:total]):
            out_boxes[image, place] = boxes[image, row, label]
            out_scores[image, place], out_classes[image, place] = scores[image, row, label], label
    return clipped(out_boxes, 1) if clip_boxes else out_boxes, out_scores, out_classes, counts


@quiet
def soft_nms(boxes, scores, max_output_size, iou_threshold=0.5, score_threshold=-np.inf, soft_nms_sigma=0.0):
    order, corners = _candidates(boxes, scores, score_threshold), reordered(boxes)
    if soft_nms_sigma == 0:
        kept = _kept(order, corners, iou_threshold, limit=max_output_size)
        return kept.astype(np.int32), scores[kept]
    rows = np.sort(order)

    def decay(best, others):
        overlap = upright_overlap(corners[rows[best]], corners[rows[others]])
        return exp(F32(-0.5 / soft_nms_sigma) * overlap * overlap)

    kept, final, _ = soft(scores[rows], np.full(len(rows), F32(score_threshold)), decay, max_output_size)
    return rows[kept].astype(np.int32), final
