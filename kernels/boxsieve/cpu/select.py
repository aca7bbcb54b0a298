"""Select: reads every score once and lists a key for each candidate. CUDA twin: select.cu.

A vector screen runs along whichever axis is contiguous. Only what gets through it is examined exactly.
"""

from typing import Any

import numpy as np

from boxsieve.cpu.decode import decode_box, for_class, is_finite, label_of
from boxsieve.cpu.jit import ONE, ZERO, Float, Record, Vector, allocating, inlined, step
from boxsieve.cpu.keys import NO_KEY, make_key, score_of
from boxsieve.cpu.maths import exact_exp, sigmoid
from boxsieve.cpu.memory import (
    LANES,
    bit_length,
    element_at,
    load,
    load_integer,
    lowest_bit,
    read_int32,
    screen_lanes,
)
from boxsieve.job import Activation, LabelRule, NanRule, Storage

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
def _examine_row(
    job: Record, image: int, row: int, objectness: Float, columns: Vector, keys: Vector, start: int
) -> int:
    """Write the row's candidates among `columns` from keys[start]. Returns how many, or _INVALID."""
    peak, total = _softmax_terms(job, image, row) if job.activation == Activation.SOFTMAX else (ZERO, ONE)
    first_number = row * job.scores.column_count
    count, best_key, best_column = 0, NO_KEY, 0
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
            if (count == 0 or job.box_class_stride) and not is_finite(decode_box(job, image, row, column)):
                if job.nan_rule == NanRule.DROP_SCORE:
                    continue
                return _INVALID
            keys[start + count] = key
            count += 1
    if best_key == NO_KEY or not _passes(job, label_of(job, image, row, best_column), score_of(best_key)):
        return count
    keys[start] = best_key
    return 1 if is_finite(decode_box(job, image, row, best_column)) else _INVALID


@step
def _screen_along_rows(job: Record, image: int, row_count: int, group_bits: int, row_hits: Vector) -> None:
    """Set bit g of row_hits[row] if one of the row's g-th 2**group_bits columns may pass."""
    scores = job.scores
    storage, zero_point, scale, screen = scores.storage, scores.zero_point, scores.scale, job.screen
    gap, last = scores.row_stride, row_count - LANES
    for column in range(scores.column_count):
        address, bit = element_at(scores, image, 0, column), 1 << (column >> group_bits)
        for block in range(0, row_count, LANES):
            first = min(block, last)  # The last vector overlaps the one before it.
            hits = screen_lanes(address + first * gap, storage, zero_point, scale, ONE, screen)
            while hits:
                row_hits[first + lowest_bit(hits)] |= bit
                hits &= hits - 1


@inlined
def _columns_of_groups(job: Record, groups: int, group_bits: int, columns: Vector) -> int:
    count = 0
    while groups:
        first = lowest_bit(groups) << group_bits
        for column in range(first, min(first + (1 << group_bits), job.scores.column_count)):
            columns[count] = column
            count += 1
        groups &= groups - 1
    return count


@inlined
def _screen_along_columns(job: Record, address: int, factor: Float, columns: Vector) -> int:
    scores = job.scores
    count, last = 0, scores.column_count - LANES
    for block in range(0, scores.column_count, LANES):
        first = min(block, last)
        at = address + first * scores.column_stride
        hits = (
            screen_lanes(at, scores.storage, scores.zero_point, scores.scale, factor, job.screen)
            >> block - first
        )
        while hits:
            columns[count] = block + lowest_bit(hits)
            count += 1
            hits &= hits - 1
    return count


@inlined
def _screen_one_by_one(job: Record, address: int, factor: Float, columns: Vector) -> int:
    count = 0
    for column in range(job.scores.column_count):
        columns[count] = column
        count += not load(job.scores, address + column * job.scores.column_stride) * factor <= job.screen
    return count


@step
def _select_rows(
    job: Record, image: int, row_count: int, row_hits: Vector, group_bits: int, columns: Vector, keys: Vector
) -> tuple[int, int]:
    scores = job.scores
    along_columns = scores.column_count >= LANES and scores.column_stride == _ELEMENT_BYTES[scores.storage]
    valid_count = invalid_count = 0
    for row in range(row_count):
        objectness = ONE
        if len(row_hits):
            if not row_hits[row]:
                continue
            hit_count = _columns_of_groups(job, row_hits[row], group_bits, columns)
        else:
            kind = _ORDINARY if job.label_rule == LabelRule.COLUMN else _classify_by_id(job, image, row)
            if kind != _ORDINARY:
                invalid_count += kind == _INVALID
                continue
            objectness = _objectness(job, image, row)
            factor = objectness if job.activation == Activation.NONE or objectness != objectness else ONE
            address = element_at(scores, image, row, 0)
            if along_columns:
                hit_count = _screen_along_columns(job, address, factor, columns)
            else:
                hit_count = _screen_one_by_one(job, address, factor, columns)
        if hit_count:
            found = _examine_row(job, image, row, objectness, columns[:hit_count], keys, valid_count)
            valid_count += max(found, 0)
            invalid_count += found == _INVALID
    return valid_count, invalid_count


@allocating
def select_candidates(job: Record, image: int, keys: Vector) -> tuple[int, int]:
    """Fill `keys` from the front. Returns the valid count and the invalid count."""
    scores, row_count = job.scores, int(job.row_count)
    if job.row_counts.address:
        row_count = min(row_count, load_integer(job.row_counts, element_at(job.row_counts, image, 0, 0)))
    along_rows = (
        row_count >= LANES
        and scores.row_stride == _ELEMENT_BYTES[scores.storage]
        and job.screen == job.screen
        and job.label_rule == LabelRule.COLUMN
        and not job.objectness.address
    )
    row_hits = np.empty(row_count if along_rows else 0, np.int64)
    group_bits = bit_length((scores.column_count - 1) >> 6)
    if along_rows:
        for row in range(row_count):
            row_hits[row] = 0
        _screen_along_rows(job, image, row_count, group_bits, row_hits)
    return _select_rows(
        job, image, row_count, row_hits, group_bits, np.empty(scores.column_count, np.int64), keys
    )
