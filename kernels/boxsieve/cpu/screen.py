"""Select's first pass: finds the few scores that may pass or are NaN, along whichever axis is contiguous."""

from boxsieve.cpu.jit import ONE, Float, Record, Vector, inlined, step
from boxsieve.cpu.memory import (
    LANES,
    WORD,
    element_at,
    load,
    lowest_bit,
    prefetch,
    screen_lanes,
    screen_word,
    shift_unsigned,
    without_lowest_bit,
)

_PREFETCH_BYTES = 2048


@step
def screen_along_rows(
    job: Record, image: int, row_count: int, group_bits: int, hit_rows: Vector, hit_groups: Vector
) -> None:
    """Set a bit of `hit_rows` for each row with a hit. For those, hit_groups[row] has a bit for each group
    of 2**group_bits columns with a hit."""
    scores = job.scores
    storage, zero_point, scale, screen = scores.storage, scores.zero_point, scores.scale, job.screen
    gap, last = scores.row_stride, row_count - WORD
    for word in range(len(hit_rows)):
        hit_rows[word] = 0
    for column in range(scores.column_count):
        start, group = element_at(scores, image, 0, column), 1 << (column >> group_bits)
        for word in range(len(hit_rows)):
            first = word * WORD
            address = start + min(first, last) * gap  # The last load overlaps the one before it.
            for line in range(0, 4 * WORD, 64):
                prefetch(address + _PREFETCH_BYTES + line)
            hits = screen_word(address, storage, zero_point, scale, ONE, screen)
            if hits:
                hits, known = shift_unsigned(hits, max(first - last, 0)), hit_rows[word]
                hit_rows[word] |= hits
                while hits:
                    bit = lowest_bit(hits)
                    hit_groups[first + bit] = hit_groups[first + bit] & -(known >> bit & 1) | group
                    hits = without_lowest_bit(hits)


@inlined
def columns_of_groups(job: Record, groups: int, group_bits: int, columns: Vector) -> int:
    count = 0
    while groups:
        first = lowest_bit(groups) << group_bits
        for column in range(first, min(first + (1 << group_bits), job.scores.column_count)):
            columns[count] = column
            count += 1
        groups = without_lowest_bit(groups)
    return count


@inlined
def screen_along_columns(job: Record, address: int, factor: Float, columns: Vector) -> int:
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
            hits = without_lowest_bit(hits)
    return count


@inlined
def screen_one_by_one(job: Record, address: int, factor: Float, columns: Vector) -> int:
    count = 0
    for column in range(job.scores.column_count):
        columns[count] = column
        count += not load(job.scores, address + column * job.scores.column_stride) * factor <= job.screen
    return count
