"""Launches the joining of a merge's sources, where any of them is on the device."""

from collections.abc import Callable, Sequence

import numpy as np

from boxsieve.arrays import on_host
from boxsieve.cuda import structs
from boxsieve.cuda.worker import Worker, address_of, view_of
from boxsieve.detections import Array
from boxsieve.joining import Source, join_on_host


def join_sources(worker: Worker, sources: Sequence[Source], place: Callable[[Array], Array]) -> Array:
    if all(on_host(array) for source in sources for array in source[:5]):
        return place(join_on_host(sources))
    column_count = sources[0].column_count
    table = worker.empty((sum(len(source.scores) for source in sources), column_count), np.float32)
    next_row = address_of(table)
    for source in sources:
        arrays = [place(array) for array in source[:5]]
        views = [view_of(array, None, 0, 1 if array.ndim == 2 else None) for array in arrays]
        count = len(source.scores)
        placed = structs.Source(*views, source.x, source.y, source.weight, count)
        worker.launch_per_item("join_source", 1, count * column_count, placed, next_row)
        next_row += 4 * count * column_count
    return table
