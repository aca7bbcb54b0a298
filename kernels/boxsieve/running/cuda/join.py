"""Launches the joining of a merge's sources, where any of them is on the device."""

from collections.abc import Callable

import numpy as np

from boxsieve.basics.arrays import Array, on_host
from boxsieve.planning.source_table import Sources, join_on_host
from boxsieve.running.cuda.structs import Source
from boxsieve.running.cuda.worker import Worker, address_of, view_of


def join_sources(worker: Worker, sources: Sources, place: Callable[[Array], Array]) -> Array:
    if all(on_host(array) for part in sources.parts for array in part.arrays):
        return place(join_on_host(sources))
    table = worker.empty(sources.table_shape, np.float32)
    next_row, column_count = address_of(table), table.shape[1]
    placements = iter(sources.placements.tolist())
    for part in sources.parts:
        arrays = [place(array) for array in part.arrays]
        for image, count in enumerate(part.counts.tolist()):
            source = Source(
                *(view_of(array[image], None, 0, 1) for array in arrays), *next(placements), count
            )
            worker.launch_per_item("join_source", 1, count * column_count, source, next_row)
            next_row += 4 * count * column_count
    return table
