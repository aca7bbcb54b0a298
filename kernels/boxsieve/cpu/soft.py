"""Soft-NMS: picks the best candidate, decays its rivals' scores, and repeats. CUDA twin: soft.cu."""

import numpy as np

from boxsieve.cpu.decode import for_class
from boxsieve.cpu.jit import ONE, ZERO, Record, Vector, allocating, f32, inlined
from boxsieve.cpu.keys import NO_KEY, NUMBER_MASK, make_key, score_of
from boxsieve.cpu.maths import exact_exp
from boxsieve.cpu.overlap import SHAPE, are_rivals, overlap_of, set_shape
from boxsieve.cpu.rank import rank_first
from boxsieve.planning.job import Method

_LEAST_NORMAL = f32(2.0**-126)


@inlined
def _key_after(job: Record, picked: Record, candidate: Record, key: int) -> int:
    """The candidate's key once `picked` is kept, or NO_KEY if that ends it."""
    overlap = overlap_of(job, picked, candidate) if are_rivals(job, picked, candidate) else ZERO
    if not overlap > ZERO:
        return key
    score = score_of(key)
    if job.method == Method.SOFT_GAUSSIAN:
        score *= exact_exp(job.decay_rate * overlap * overlap)
    elif overlap > candidate.iou_threshold:
        score *= ONE - overlap
    if abs(score) < _LEAST_NORMAL:  # As on a GPU. Scores in a pile decay this far.
        score = ZERO
    stays = score > for_class(job.score_thresholds, job.score_threshold, candidate.label)
    return make_key(score, key & NUMBER_MASK) if stays else NO_KEY


@allocating
def suppress_softly(job: Record, image: int, keys: Vector, kept_keys: Vector) -> tuple[int, bool]:
    """Fill `kept_keys` from the front. Returns how many there are, and whether a candidate was left."""
    live_count = min(len(keys), job.max_candidates) if job.max_per_class else 0
    rank_first(keys, live_count)
    shapes, class_counts = np.empty(live_count, SHAPE), np.empty(live_count, np.int64)
    live = np.empty(live_count, np.int64)
    for i in range(live_count):
        set_shape(job, image, keys[i], shapes[i])
        live[i], class_counts[i] = i, 0

    kept_count = best = 0
    while live_count and kept_count < job.max_detections:
        kept_keys[kept_count], picked = keys[best], shapes[best]
        kept_count += 1
        keys[best], best_key, still_live = NO_KEY, NO_KEY, 0
        for position in range(live_count):
            i = live[position]
            class_counts[i] += shapes[i].label == picked.label
            if keys[i] == NO_KEY or class_counts[i] >= job.max_per_class:
                continue
            key = keys[i] = _key_after(job, picked, shapes[i], keys[i])
            live[still_live] = i
            still_live += key != NO_KEY
            if key < best_key:
                best, best_key = i, key
        live_count = still_live
    return kept_count, live_count > 0
