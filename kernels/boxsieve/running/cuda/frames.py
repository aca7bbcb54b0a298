"""Launches the ranking and suppression of images that keep few enough boxes for one block each."""

import math

import numpy as np

from boxsieve.planning.job import NO_LIMIT, BoxFormat, Job, Method
from boxsieve.planning.plan import Plan
from boxsieve.running.cuda import pacing, plain
from boxsieve.running.cuda.structs import SUPPRESSORS_BYTES, WARP, WINDOW_EXTENT_BYTES, Window, shape_bytes
from boxsieve.running.cuda.survivors import Survivors
from boxsieve.running.cuda.worker import Worker, ceil_div

_RANKS_PER_DETECTION = 8  # 300 detections of a real frame need its best 800 to 1,750 candidates.
_LEAST_WINDOW = 256
_RANKS_PER_BLOCK = 32


def suits(worker: Worker, plan: Plan, candidate_count: int) -> bool:
    job, tuning = plan.template, worker.tuning
    if job.method not in (Method.GREEDY, Method.NONE):
        return False
    if not worker.may_wait or min(candidate_count, job.max_candidates) <= tuning.frame_candidates:
        return True
    kept_count = min(plan.most_kept, candidate_count)
    if plan.limit is None or kept_count > tuning.frame_kept:
        return False
    # A launch cannot be stopped, which matters only to a call that will wait for it.
    seconds = pacing.block_seconds(job, kept_count * candidate_count)
    return not worker.ends_waiting or seconds <= pacing.MOST_QUEUED_SECONDS


def suppress(worker: Worker, job: Job, keys: int, tallies: int, candidate_count: int, span: int) -> Survivors:
    """No image has over `candidate_count` candidates or keeps over `span`. Gathers, if `job` has results."""
    rotated = job.box_format == BoxFormat.CXCYWHR
    window = _fill_window(worker, job, keys, tallies, _window_size(worker, job, candidate_count), rotated)
    kept = worker.scratch("kept", job.image_count * span * shape_bytes(rotated))
    kept_keys = worker.scratch("kept_keys", job.image_count * span * 8)
    kept_counts = worker.scratch("kept_counts", job.image_count * 4)
    arguments = (job, keys, tallies, window, np.int32(span), kept, kept_keys, kept_counts)
    name = "sieve_frame" + plain.suffix_for(job)
    worker.launch(name, job.image_count, worker.tuning.wide_threads, *arguments, rotated=rotated)
    return Survivors(span, kept_keys, 0, kept_counts)


def _power_of_two_below(number: int) -> int:
    return 1 << max(number.bit_length() - 1, 0)


def _window_size(worker: Worker, job: Job, candidate_count: int) -> int:
    """A window tests more pairs than one block would, so a batch that fills the GPU anyway has none."""
    affordable = _power_of_two_below(math.isqrt(worker.tuning.window_pairs // job.image_count))
    if affordable < min(_LEAST_WINDOW, worker.tuning.chunk) or job.max_per_class != NO_LIMIT:
        return 0
    needed = max(job.max_detections * _RANKS_PER_DETECTION, _LEAST_WINDOW) if job.max_detections else 0
    return min(worker.tuning.chunk, affordable, needed, candidate_count, job.max_candidates)


def _fill_window(worker: Worker, job: Job, keys: int, tallies: int, size: int, rotated: bool) -> Window:
    if not size:
        return Window()
    tuning, image_count = worker.tuning, job.image_count
    rank_count = image_count * size
    window = Window(
        extents=worker.scratch("window_extents", image_count * WINDOW_EXTENT_BYTES),
        keys=worker.scratch("runs", rank_count * 8),
        shapes=worker.scratch("shapes", rank_count * shape_bytes(rotated)),
        suppressor_counts=worker.scratch("suppressor_counts", rank_count * 4),
        suppressors=worker.scratch("suppressors", rank_count * ceil_div(size, WARP) * SUPPRESSORS_BYTES),
        size=size,
    )
    threads_per_image = tuning.busy_threads // image_count
    blocks = _power_of_two_below(min(threads_per_image // tuning.wide_threads, 2 * size // _RANKS_PER_BLOCK))
    arguments, suffix = (job, keys, tallies, window), plain.suffix_for(job)
    worker.launch(
        "rank_window" + suffix, image_count * blocks, tuning.wide_threads, *arguments, rotated=rotated
    )
    if job.method != Method.NONE:
        threads = max(min(size * WARP, 2 * threads_per_image), 1)
        worker.launch_per_item("relate_window" + suffix, image_count, threads, job, window, rotated=rotated)
    return window
