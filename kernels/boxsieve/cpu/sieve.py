"""Runs select, rank and suppress over a range of images."""

import numpy as np

from boxsieve.cpu.gather import INVALID, KEPT, TRUNCATED, VALID
from boxsieve.cpu.jit import Record, Vector, entry_point, step
from boxsieve.cpu.memory import job_at
from boxsieve.cpu.select import select_candidates
from boxsieve.cpu.soft import suppress_softly
from boxsieve.cpu.suppress import suppress_greedily


@step
def _record(
    job: Record, tally: Vector, kept_count: int, valid_count: int, invalid_count: int, left: bool
) -> None:
    """`left` says that a candidate ranks below the last one kept."""
    tally[KEPT], tally[VALID], tally[INVALID] = kept_count, valid_count, invalid_count
    tally[TRUNCATED] = valid_count > job.max_candidates or (kept_count == job.max_detections and left)


@step
def _any_worse(keys: Vector, kept_keys: Vector) -> bool:
    for key in keys:  # noqa: SIM110 (Numba has no generator expressions)
        if not len(kept_keys) or key > kept_keys[-1]:
            return True
    return False


@entry_point
def sieve_greedily(job_address: int, first: int, stride: int, kept_keys: Vector, tallies: Vector) -> None:
    job = job_at(job_address)
    keys = np.empty(job.capacity, np.int64)
    for image in range(first, job.image_count, stride):
        valid_count, invalid_count = select_candidates(job, image, keys)
        kept_count = suppress_greedily(job, image, keys[:valid_count], kept_keys[image])
        left = kept_count == job.max_detections and _any_worse(
            keys[:valid_count], kept_keys[image][:kept_count]
        )
        _record(job, tallies[image], kept_count, valid_count, invalid_count, left)


@entry_point
def sieve_softly(job_address: int, first: int, stride: int, kept_keys: Vector, tallies: Vector) -> None:
    job = job_at(job_address)
    keys = np.empty(job.capacity, np.int64)
    for image in range(first, job.image_count, stride):
        valid_count, invalid_count = select_candidates(job, image, keys)
        kept_count, left = suppress_softly(job, image, keys[:valid_count], kept_keys[image])
        _record(job, tallies[image], kept_count, valid_count, invalid_count, left)
