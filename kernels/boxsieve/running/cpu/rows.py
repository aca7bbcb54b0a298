"""The operators' compaction and row moves, in NumPy. CUDA twins: compact.cu and rows.cu."""

from collections.abc import Sequence

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.basics.control import Control
from boxsieve.results.fields import real_slots
from boxsieve.running.stages import Conversion


class RowStages:
    control: Control

    @np.errstate(over="ignore", invalid="ignore")
    def list_valid_rows(
        self, rows: Array, threshold: float, score_index: int, id_index: int
    ) -> tuple[Array, Array]:
        valid = rows[..., score_index].astype(np.float32, copy=False) > np.float32(threshold)
        if id_index >= 0:
            valid &= rows[..., id_index].astype(np.float32, copy=False) >= 0
        counts = valid.sum(axis=1, dtype=np.int32)
        positions = np.full(valid.shape, -1, np.int32)
        positions[real_slots(counts, valid.shape[1])] = np.nonzero(valid)[1]
        return counts, positions

    @np.errstate(over="ignore", invalid="ignore")
    def take_rows(
        self, rows: Array, picks: Array, conversion: Conversion = Conversion.NONE, coord_start: int = 0
    ) -> Array:
        real = picks >= 0
        picked = rows[np.nonzero(real)[0], picks[real]]
        if conversion != Conversion.NONE:
            box = picked[:, coord_start : coord_start + 4]
            first, second = np.split(box.astype(np.float32), 2, axis=1)
            if conversion == Conversion.TO_CENTER:
                box[:] = np.hstack([(first + second) / 2, second - first])
            else:
                box[:] = np.hstack([first - second / 2, first + second / 2])
        taken = np.full(rows.shape, -1, rows.dtype)
        taken[real] = picked
        return taken

    def spread_picks(self, picks: Array) -> Array:
        real = picks >= 0
        spread = np.full(picks.shape, -1, np.int32)
        spread[np.nonzero(real)[0], picks[real]] = picks[real]
        return spread

    def list_triples(self, picks: Array, counts: Array, class_count: int) -> Array:
        self.control.check_result_size(int(counts.sum()) * 3 * 8, picks.nbytes)
        images, classes = np.divmod(np.repeat(np.arange(len(counts)), counts), max(class_count, 1))
        return np.stack([images, classes, picks[picks >= 0]], axis=1, dtype=np.int64)

    @np.errstate(invalid="ignore")
    def argwhere(self, condition: Array) -> Array:
        marked = condition.astype(np.bool_, copy=False)
        count = int(np.count_nonzero(marked))
        self.control.check_result_size(count * condition.ndim * 4, condition.nbytes)
        coordinates = np.empty((count, condition.ndim), np.int32)
        rest = np.flatnonzero(marked).astype(np.int32)
        for axis in range(condition.ndim - 1, 0, -1):
            rest, coordinates[:, axis] = np.divmod(rest, max(condition.shape[axis], 1))
        coordinates[:, 0] = rest
        return coordinates

    def reshape_indices(
        self, indices: Array, old: Sequence[int], new: Sequence[int]
    ) -> tuple[Array, int | None]:
        reshaped = np.empty((len(indices), len(new)), indices.dtype)
        outside = ((indices < 0) | (indices >= np.array(old, np.int64))).any(axis=1)
        if outside.any():
            return reshaped, int(outside.argmax())
        offsets = np.zeros(len(indices), np.int64)
        for axis, size in enumerate(old):
            offsets = offsets * size + indices[:, axis]
        for axis, size in reversed(list(enumerate(new))):
            offsets, reshaped[:, axis] = np.divmod(offsets, size)
        return reshaped, None
