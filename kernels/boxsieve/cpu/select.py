"""Select: reads every score once and lists a key for each candidate. CUDA twin: select.cu.

A vector screen runs along whichever axis is contiguous. Only what gets through it is examined exactly.
"""

from typing import Any

import numpy as np

from boxsieve.cpu.decode import (
    Box,
    decode_box,
    for_class,
    has_plain_corners,
    is_finite,
    label_of,
    plain_corners,
)
from boxsieve.cpu.jit import NOUGHT, ONE, ZERO, Float, Record, Vector, allocating, inlined, step
from boxsieve.cpu.keys import NO_KEY, make_key, score_of
from boxsieve.cpu.maths import exact_exp, sigmoid
from boxsieve.cpu.memory import (
    LANES,
    WORD,
    bit_length,
    element_at,
    load,
    load_integer,
    lowest_bit,
    read_float,
    read_int32,
    without_lowest_bit,
)
from boxsieve.cpu.screen import columns_of_groups, screen_along_columns, screen_along_rows, screen_one_by_one
from boxsieve.planning.job import Activation, LabelRule, NanRule, Storage

_ELEMENT_BYTES = (4, 2, 2, 8, 1, 1)  # By Storage.
_ORDINARY, _PADDING, _INVALID = 0, 1, -1


@step
def _classify_by_id(job: Record, image: int, row: int) -> int:
    if job.label_rule == LabelRule.EXACT and job.ids.storage >= Storage.INT8:
        return _ORDINARY
    stored = load(job.ids, element_at(job.ids, image, row, 0))
    if stored != stored:
        return _INVALID
    if job.label_rule != LabelRule.CLASS_ID:
        return _ORDINARY
    if stored < ZERO:
        return _PADDING
    return _ORDINARY if label_of(job, image, row, 0) < job.id_limit else _INVALID


@inlined
def _objectness(job: Record, image: int, row: int) -> Float:
    if not job.objectness.address:
        return ONE
    stored = load(job.objectness, element_at(job.objectness, image, row, 0))
    return stored if job.activation == Activation.NONE else sigmoid(stored)


@step
def _softmax_terms(job: Record, image: int, row: int) -> tuple[Float, Float]:
    scores = job.scores
    peak, total = load(scores, element_at(scores, image, row, 0)), ZERO
    for column in range(1, scores.column_count):
        peak = max(peak, load(scores, element_at(scores, image, row, column)))
    for column in range(scores.column_count):
        total += exact_exp(load(scores, element_at(scores, image, row, column)) - peak)
    return peak, total


@step
def _is_wanted(wanted: Record, label: int) -> Any:
    low, high = 0, int(wanted.column_count)
    while low < high:
        middle = (low + high) >> 1
        if read_int32(wanted.address + 4 * middle) < label:
            low = middle + 1
        else:
            high = middle
    return low < wanted.column_count and read_int32(wanted.address + 4 * low) == label


@inlined
def _passes(job: Record, label: int, score: Float) -> Any:
    if score <= for_class(job.score_thresholds, job.score_threshold, label):
        return False
    return not job.wanted_classes.address or _is_wanted(job.wanted_classes, label)


@inlined
def _counted(counts: tuple[int, int], found: int) -> tuple[int, int]:
    """The valid and invalid counts, after a row with `found` candidates or an _INVALID one."""
    return counts[0] + max(found, 0), counts[1] + (found == _INVALID)


@step
def _has_finite_box(job: Record, image: int, row: int, column: int) -> Any:
    return is_finite(decode_box(job, image, row, column))


@step
def _examine_row(
    job: Record, image: int, row: int, objectness: Float, columns: Vector, keys: Vector, start: int
) -> int:
    """Write the row's candidates among `columns` from keys[start]. Returns how many, or _INVALID."""
    peak, total = _softmax_terms(job, image, row) if job.activation == Activation.SOFTMAX else (ZERO, ONE)
    first_number = row * job.scores.column_count
    count, best_key, best_column = 0, NO_KEY, NOUGHT
    for column in columns:
        score = load(job.scores, element_at(job.scores, image, row, column))
        if job.activation != Activation.NONE:
            score = (
                sigmoid(score) if job.activation == Activation.SIGMOID else exact_exp(score - peak) / total
            )
        score *= objectness
        if score != score and job.nan_rule != NanRule.RANK_FIRST:
            if job.nan_rule == NanRule.DROP_ROW:
                return _INVALID
            continue
        if job.has_background and label_of(job, image, row, column) == job.background:
            continue
        key = make_key(score, first_number + column)
        if not job.multi_label:
            if key < best_key:
                best_key, best_column = key, column
        elif _passes(job, label_of(job, image, row, column), score):
            if (count == 0 or job.box_class_stride) and not _has_finite_box(job, image, row, column):
                if job.nan_rule == NanRule.DROP_SCORE:
                    continue
                return _INVALID
            keys[start + count] = key
            count += 1
    if best_key == NO_KEY or not _passes(job, label_of(job, image, row, best_column), score_of(best_key)):
        return count
    keys[start] = best_key
    return 1 if _has_finite_box(job, image, row, best_column) else _INVALID


@step
def _select_hit_rows(
    job: Record,
    image: int,
    hit_rows: Vector,
    hit_groups: Vector,
    group_bits: int,
    columns: Vector,
    keys: Vector,
) -> tuple[int, int]:
    counts = NOUGHT, NOUGHT
    for word in range(len(hit_rows)):
        rows = hit_rows[word]
        while rows:
            row = word * WORD + lowest_bit(rows)
            hit_count = columns_of_groups(job, hit_groups[row], group_bits, columns)
            counts = _counted(
                counts, _examine_row(job, image, row, ONE, columns[:hit_count], keys, counts[0])
            )
            rows = without_lowest_bit(rows)
    return counts


@step
def _select_row_by_row(
    job: Record, image: int, row_count: int, columns: Vector, keys: Vector
) -> tuple[int, int]:
    scores = job.scores
    along_columns = scores.column_count >= LANES and scores.column_stride == _ELEMENT_BYTES[scores.storage]
    counts = NOUGHT, NOUGHT
    for row in range(row_count):
        kind = _ORDINARY if job.label_rule == LabelRule.COLUMN else _classify_by_id(job, image, row)
        if kind != _ORDINARY:
            counts = _counted(counts, min(kind, 0))
            continue
        objectness = _objectness(job, image, row)
        factor = objectness if job.activation == Activation.NONE or objectness != objectness else ONE
        address = element_at(scores, image, row, 0)
        if along_columns:
            hit_count = screen_along_columns(job, address, factor, columns)
        else:
            hit_count = screen_one_by_one(job, address, factor, columns)
        if hit_count:
            counts = _counted(
                counts, _examine_row(job, image, row, objectness, columns[:hit_count], keys, counts[0])
            )
    return counts


@inlined
def _is_unfiltered(job: Record) -> Any:
    """Whether every row with a finite box is a candidate, as in torchvision's operators."""
    has_plain_labels = job.label_rule == LabelRule.COLUMN or job.ids.storage >= Storage.INT8
    return job.nan_rule == NanRule.RANK_FIRST and has_plain_labels


@step
def _select_every_row(job: Record, image: int, row_count: int, keys: Vector) -> tuple[int, int]:
    valid_count = 0
    if has_plain_corners(job) and job.scores.storage == Storage.FLOAT32:
        score_at, score_gap = element_at(job.scores, image, 0, 0), job.scores.row_stride
        box_at, box_gap = element_at(job.boxes, image, 0, 0), job.boxes.row_stride
        for row in range(row_count):
            keys[np.uint64(valid_count)] = make_key(read_float(score_at + row * score_gap), row)
            valid_count += is_finite(Box(plain_corners(box_at + row * box_gap), ZERO, ZERO, ZERO))
        return valid_count, row_count - valid_count
    for row in range(row_count):
        keys[np.uint64(valid_count)] = make_key(load(job.scores, element_at(job.scores, image, row, 0)), row)
        valid_count += is_finite(decode_box(job, image, row, NOUGHT))
    return valid_count, row_count - valid_count


@allocating
def select_candidates(job: Record, image: int, keys: Vector) -> tuple[int, int]:
    """Fill `keys` from the front. Returns the valid count and the invalid count."""
    scores, row_count = job.scores, int(np.int64(job.row_count))
    if job.row_counts.address:
        row_count = min(row_count, load_integer(job.row_counts, element_at(job.row_counts, image, 0, 0)))
    if _is_unfiltered(job):
        return _select_every_row(job, image, row_count, keys)
    columns = np.empty(scores.column_count, np.int64)
    if (
        row_count < WORD
        or scores.row_stride != _ELEMENT_BYTES[scores.storage]
        or job.screen != job.screen
        or job.label_rule != LabelRule.COLUMN
        or job.objectness.address
    ):
        return _select_row_by_row(job, image, row_count, columns, keys)
    hit_rows, hit_groups = np.empty((row_count + WORD - 1) // WORD, np.int64), np.empty(row_count, np.int64)
    group_bits = bit_length((scores.column_count - 1) // WORD)
    screen_along_rows(job, image, row_count, group_bits, hit_rows, hit_groups)
    return _select_hit_rows(job, image, hit_rows, hit_groups, group_bits, columns, keys)
