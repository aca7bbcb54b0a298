"""Launches select, rank, suppress and gather, choosing between one block an image and many."""

from collections.abc import Mapping

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.planning.allocation import ResultLayout
from boxsieve.planning.job import Activation, Job
from boxsieve.planning.plan import Plan
from boxsieve.running.cuda import device, frames, plain, scenes
from boxsieve.running.cuda.recording import Recording
from boxsieve.running.cuda.structs import TALLY_BYTES
from boxsieve.running.cuda.worker import Worker, ceil_div

_COLUMNS_PER_SLICE = 10  # One batch of select's loads.
_MOST_SLICES = 8
_MOST_GATHER_THREADS = 2**20


Results = tuple[device.Memory, ResultLayout, Array | None]
"""Also each image's count before `max_detections`, if the host has had to learn it."""


def sieve(worker: Worker, plan: Plan, inputs: Mapping[str, Array], memory: device.Memory = None) -> Results:
    """Enqueue a whole call, with its results in `memory` if that is given.

    Waits only to learn counts: without a limit, under a large one, or when soft.
    """
    recording = worker.recordings.get(plan)
    if recording is not None:
        worker.control.check_result_size(recording.layout.byte_count, plan.input_bytes)
        if memory is None:
            memory = device.allocate(recording.layout.byte_count)
        recording.replay(inputs, memory.ptr, worker.stream.ptr)
        return memory, recording.layout, None

    least = plan.layout(plan.width or 0, worker.control)  # Refuses too large a call before it allocates.
    if memory is None and (plan.width is not None or not plan.image_count):
        memory = device.allocate(least.byte_count)
    if not plan.image_count:
        return memory, least, None
    tables = {name: worker.upload([table], pinned=False) for name, table in plan.tables.items()}
    recording = Recording(plan, least, tables)
    recording.bind(inputs)
    worker.start_recording(recording)
    results = _launch(worker, plan, recording.job, None if memory is None else (memory, least, None))
    worker.keep_recording(plan)
    return results


def forget_tallies(worker: Worker, plan: Plan) -> None:
    """After a call that stopped halfway."""
    worker.fill(_tallies(worker, plan), 0, plan.image_count * TALLY_BYTES)


def _tallies(worker: Worker, plan: Plan) -> int:
    return worker.scratch("tallies", plan.image_count * TALLY_BYTES, starts_zeroed=True)


def _launch(worker: Worker, plan: Plan, job: Job, results: Results | None) -> Results:
    if results is not None:
        _aim(job, results)
    keys, tallies = worker.scratch("keys", plan.image_count * plan.capacity * 8), _tallies(worker, plan)
    _select(worker, job, keys, tallies)

    candidate_count = _candidate_bound(worker, plan, tallies)
    span = min(plan.most_kept, candidate_count)
    if frames.suits(worker, plan, candidate_count):
        survivors = frames.suppress(worker, job, keys, tallies, candidate_count, span)
        if results is not None:
            return results
    else:
        survivors = scenes.suppress(worker, job, keys, tallies, max(candidate_count, 1))

    counts = survivors.host_counts
    if results is None:
        if counts is None:
            counts = worker.download(survivors.counts, (plan.image_count,), np.int32)
        layout = plan.layout(min(int(counts.max()), span), worker.control)
        results = device.allocate(layout.byte_count), layout, None
        _aim(job, results)
    thread_count = min(max(job.results.width * max(job.extras.column_count, 1), 1), _MOST_GATHER_THREADS)
    worker.launch_per_item(
        "gather_results",
        plan.image_count,
        thread_count,
        *(job, tallies, np.int32(survivors.span), survivors.keys, survivors.picks, survivors.counts),
    )
    if survivors.after_gather is not None:
        survivors.after_gather()
    return results[0], results[1], counts


def _aim(job: Job, results: Results) -> None:
    job.results = results[1].offsets
    job.results.address = results[0].ptr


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
