"""The compiled entry point, which runs the stages over a share of a batch's images."""

import numpy as np

from boxsieve.cpu.gather import INVALID, KEPT, KEYS, TRUNCATED, VALID, gather_image
from boxsieve.cpu.jit import Vector, entry_point
from boxsieve.cpu.memory import keep_alive
from boxsieve.cpu.program import JOB_WORDS, bind_job
from boxsieve.cpu.select import select_candidates
from boxsieve.cpu.soft import suppress_softly
from boxsieve.cpu.suppress import suppress_greedily
from boxsieve.planning.job import Method

# Without a limit the results' width is known only after every image is suppressed, so there are two calls.
SUPPRESS, GATHER = 1, 2


@entry_point
def run_stages(program: int, arrays: int, stages: int, outcomes: Vector, first: int, stride: int) -> int:
    """Returns the most boxes that one of these images keeps."""
    words = np.empty(JOB_WORDS, np.int64)
    job = bind_job(program, arrays, words)
    keys = np.empty(job.capacity if stages & SUPPRESS else 0, np.int64)
    most_kept = 0
    for image in range(first, job.image_count, stride):
        outcome = outcomes[image]
        if stages & SUPPRESS:
            valid_count, outcome[INVALID] = select_candidates(job, image, keys)
            if job.method == Method.SOFT_GAUSSIAN or job.method == Method.SOFT_LINEAR:
                kept_count, any_left = suppress_softly(job, image, keys[:valid_count], outcome[KEYS:])
            else:
                kept_count, any_left = suppress_greedily(job, image, keys[:valid_count], outcome[KEYS:])
            cut_short = kept_count == job.max_detections and any_left
            outcome[KEPT], outcome[VALID] = kept_count, valid_count
            outcome[TRUNCATED] = cut_short or valid_count > job.max_candidates
        if stages & GATHER:
            gather_image(job, image, outcome)
        most_kept = max(most_kept, outcome[KEPT])
    keep_alive(words)
    return most_kept
