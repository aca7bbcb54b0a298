"""Launches select, rank, suppress and gather, choosing between one block an image and many."""

from collections.abc import Callable

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.planning.job import Activation, Job
from boxsieve.planning.plan import Plan
from boxsieve.running.cuda import frames, plain, scenes
from boxsieve.running.cuda.structs import TALLY_BYTES
from boxsieve.running.cuda.worker import Worker, ceil_div

_COLUMNS_PER_SLICE = 10  # One batch of select's loads.
_MOST_SLICES = 8
_MOST_GATHER_THREADS = 2**20


def launch(worker: Worker, plan: Plan, job: Job, allocate: Callable[[int], None]) -> Array | None:
    """Returns each image's count before `max_detections`, if the host has had to learn it.

    If `job` has no results yet, `allocate` gives it some of the width that the counts need.
    """
    keys = worker.scratch("keys", plan.image_count * plan.capacity * 8)
    tallies = worker.scratch("tallies", plan.image_count * TALLY_BYTES, starts_zeroed=True)
    _select(worker, job, keys, tallies)

    candidate_count = _candidate_bound(worker, plan, tallies)
    span = min(plan.most_kept, candidate_count)
    if frames.suits(worker, plan, candidate_count):
        survivors = frames.suppress(worker, job, keys, tallies, candidate_count, span)
        if job.results.address:
            return None
    else:
        survivors = scenes.suppress(worker, job, keys, tallies, max(candidate_count, 1))

    counts = survivors.host_counts
    if not job.results.address:
        if counts is None:
            counts = worker.download(survivors.counts, (plan.image_count,), np.int32)
        allocate(min(int(counts.max()), span))
    thread_count = min(max(job.results.width * max(job.extras.column_count, 1), 1), _MOST_GATHER_THREADS)
    worker.launch_per_item(
        "gather_results",
        plan.image_count,
        thread_count,
        *(job, tallies, np.int32(survivors.span), survivors.keys, survivors.picks, survivors.counts),
    )
    if survivors.after_gather is not None:
        survivors.after_gather()
    return counts


def _select(worker: Worker, job: Job, keys: int, tallies: int) -> None:
    scores = job.scores
    columns_adjacent = abs(scores.column_stride) < abs(scores.row_stride)
    # Threads share a row to coalesce its columns, or to put enough loads in flight for a lone frame.
    slice_count = 1
    while (
        slice_count < _MOST_SLICES
        and slice_count * _COLUMNS_PER_SLICE < scores.column_count
        and job.activation != Activation.SOFTMAX
        and (columns_adjacent or job.image_count * job.row_count * slice_count < worker.tuning.busy_threads)
    ):
        slice_count *= 2
    threads = worker.tuning.threads
    blocks = job.image_count * ceil_div(job.row_count * slice_count, threads)
    slicing = (np.int32(slice_count.bit_length() - 1), np.int32(columns_adjacent))
    name = (
        "select_on_grids" if job.has_maps or job.grid_count else "select_candidates" + plain.suffix_for(job)
    )
    worker.launch(name, blocks, threads, job, *slicing, keys, tallies)


def _candidate_bound(worker: Worker, plan: Plan, tallies: int) -> int:
    """No image has more candidates than this. Asks the device only if the answer may change the launches."""
    unfiltered = np.isnan(plan.template.score_threshold)
    is_small = plan.capacity <= worker.tuning.frame_candidates
    if unfiltered or is_small or not worker.may_wait or frames.suits(worker, plan, plan.capacity):
        return plan.capacity
    valid_counts = worker.download(tallies, (plan.image_count, TALLY_BYTES // 4), np.int32)[:, 2]
    return int(valid_counts.max())
