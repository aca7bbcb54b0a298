"""The CPU back end and its stages."""

import platform
from collections.abc import Mapping, Sequence
from ctypes import addressof
from typing import Self

import numpy as np

from boxsieve.cpu import threads
from boxsieve.cpu.gather import KEPT, gather_results
from boxsieve.cpu.memory import address_of
from boxsieve.cpu.rows import RowStages
from boxsieve.cpu.sieve import sieve_greedily, sieve_softly
from boxsieve.detections import Array
from boxsieve.job import SOFT_METHODS, Job
from boxsieve.joining import Source, join_on_host
from boxsieve.plan import Plan


class CpuBackend(RowStages):
    """Holds no state, so it serves as its own stages."""

    name = "cpu"
    description = f"{platform.machine()} CPU, {threads.thread_limit()} threads"

    def stages(self, *, resident: bool = False, borrowed: bool = False) -> Self:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def warm_up(self) -> None:
        no_images, nothing = Job(), np.empty((0, 0), np.int64)
        for run in (sieve_greedily, sieve_softly):
            run(addressof(no_images), 0, 1, nothing, nothing)
        gather_results(addressof(no_images), nothing, nothing)

    def memory_bytes(self) -> int:
        return 0

    def place(self, array: Array) -> Array:
        return array

    def place_joined(self, arrays: Sequence[Array]) -> Array:
        return np.concatenate(arrays)

    def join_sources(self, sources: Sequence[Source]) -> Array:
        return join_on_host(sources)

    def deliver(self, array: Array) -> Array:
        return array

    def sieve(self, plan: Plan, inputs: Mapping[str, Array], *, deliver: bool = True) -> dict[str, Array]:
        job = plan.bind({**inputs, **plan.tables} if plan.tables else inputs, address_of)
        layout = None if plan.width is None else plan.layout(plan.width)
        image_count = plan.image_count
        kept_keys, tallies = (
            np.empty((image_count, plan.most_kept), np.int64),
            np.empty((image_count, 4), np.int64),
        )
        run = sieve_softly if job.method in SOFT_METHODS else sieve_greedily
        if image_count == 1:
            run(addressof(job), 0, 1, kept_keys, tallies)
        else:
            count = threads.thread_count(image_count, image_count * plan.row_count * plan.class_count)
            threads.run_shares(lambda share: run(addressof(job), share, count, kept_keys, tallies), count)

        layout = layout or plan.layout(max(tallies[:, KEPT].tolist(), default=0))
        memory = np.empty(layout.byte_count, np.uint8)
        job.results = layout.offsets
        job.results.address = address_of(memory)
        gather_results(addressof(job), kept_keys, tallies)
        return layout.host_views(memory)
