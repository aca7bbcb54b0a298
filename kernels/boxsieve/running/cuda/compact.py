"""Launches ordered compaction: mark, scan, scatter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.running.cuda.structs import Axes, Marks
from boxsieve.running.cuda.worker import Worker, address_of, ceil_div, view_of

_WORD_BITS = 32


def _tile_count(worker: Worker, marks: Marks) -> int:
    """An empty segment still has a tile, which writes its count."""
    return int(marks.segment_count) * max(ceil_div(marks.length, worker.tuning.threads * marks.rounds), 1)


def _rounds(worker: Worker, segment_count: int, length: int) -> int:
    """Elements per thread: as many as leave enough threads to keep memory busy, up to a word of marks."""
    affordable = segment_count * length // worker.tuning.busy_threads
    return max(min(affordable, ceil_div(length, worker.tuning.threads), _WORD_BITS), 1)


def _launch_per_tile(worker: Worker, name: str, marks: Marks, *arguments: Any) -> None:
    worker.launch(name, _tile_count(worker, marks), worker.tuning.threads, marks, *arguments)


def scan_counts(worker: Worker, counts: int, count: int, starts: int) -> None:
    worker.launch("scan_counts", 1, worker.tuning.wide_threads, counts, np.int32(count), starts)


def read_total(worker: Worker, starts: int, count: int) -> int:
    return int(worker.download(starts + 4 * count, (), np.int32))


def _mark(worker: Worker, name: str, segment_count: int, length: int, *arguments: Any) -> Marks:
    marks = Marks(segment_count=segment_count, length=length, rounds=_rounds(worker, segment_count, length))
    tile_count = _tile_count(worker, marks)
    marks.words = worker.scratch("marks", tile_count * worker.tuning.threads * marks.rounds // 8)
    marks.starts = worker.scratch("starts", (tile_count + 1) * 4)
    _launch_per_tile(worker, name, marks, *arguments)
    scan_counts(worker, marks.starts, tile_count, marks.starts)
    return marks


def _axes(sizes: Sequence[int], strides: Sequence[int]) -> Axes:
    axes = Axes(rank=len(sizes))
    axes.sizes[: len(sizes)], axes.strides[: len(sizes)] = sizes, strides
    return axes


def mark_bytes(worker: Worker, address: int, segment_count: int, length: int, mask: int) -> Marks:
    axes = _axes([segment_count * length], [1])
    return _mark(worker, "mark_nonzero", segment_count, length, address, axes, np.int32(1), np.uint64(mask))


def list_positions(worker: Worker, marks: Marks, positions: int, counts: int) -> None:
    _launch_per_tile(worker, "list_positions", marks, positions, counts)


def list_valid_rows(
    worker: Worker, rows: Array, threshold: float, score_index: int, id_index: int
) -> tuple[Array, Array]:
    image_count, row_count, _ = rows.shape
    view = view_of(rows, 0, 1, 2)
    rule = (np.float32(threshold), np.int32(score_index), np.int32(id_index))
    marks = _mark(worker, "mark_valid_rows", image_count, row_count, view, *rule)
    counts, positions = (
        worker.empty((image_count,), np.int32),
        worker.empty((image_count, row_count), np.int32),
    )
    list_positions(worker, marks, address_of(positions), address_of(counts))
    return counts, positions


def argwhere(worker: Worker, condition: Array) -> Array:
    element_bytes, size = condition.dtype.itemsize, condition.size
    axes = _axes(condition.shape, condition.strides)
    walk = _axes([size], [element_bytes]) if condition.flags.c_contiguous else axes
    # Leaving out a float's sign makes -0.0 zero.
    mask = (1 << 8 * element_bytes - (condition.dtype.kind not in "biu")) - 1
    arguments = (address_of(condition), walk, np.int32(element_bytes), np.uint64(mask))
    marks = _mark(worker, "mark_nonzero", 1, size, *arguments)
    count = read_total(worker, marks.starts, _tile_count(worker, marks))
    worker.control.check_result_size(count * condition.ndim * 4, size * element_bytes)
    coordinates = worker.empty((count, condition.ndim), np.int32)
    _launch_per_tile(worker, "list_coordinates", marks, axes, address_of(coordinates))
    return coordinates
