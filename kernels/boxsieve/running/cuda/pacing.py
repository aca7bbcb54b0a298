"""Long work is split into short launches, between which a cancellation or Ctrl-C is seen.

Times are estimated from tests of one pair of upright boxes, at 30 instructions a test, on a T4. Larger cards
are quicker.
"""

from boxsieve.planning.job import BoxFormat, Job

MOST_QUEUED_SECONDS = 1 / 32
BLOCK_PAIRS_PER_SECOND = 2**31  # Where each image has one block.
GPU_PAIRS_PER_SECOND = 2**37  # Where the whole GPU shares the work.
STEP_PAIRS = 2**13  # What one step of a sequential method loses to its barriers.

_ROTATED_PAIR = 8
_BLOCKS_AT_ONCE = 32


def _weight(job: Job) -> int:
    return _ROTATED_PAIR if job.box_format == BoxFormat.CXCYWHR else 1


def block_seconds(job: Job, pairs_per_image: int) -> float:
    waves = max(job.image_count / _BLOCKS_AT_ONCE, 1)
    return pairs_per_image * _weight(job) * waves / BLOCK_PAIRS_PER_SECOND


def gpu_seconds(job: Job, pairs_per_image: int) -> float:
    return pairs_per_image * _weight(job) * int(job.image_count) / GPU_PAIRS_PER_SECOND


def items_per_launch(seconds_each: float, multiple: int = 1) -> int:
    return max(int(MOST_QUEUED_SECONDS / seconds_each) // multiple, 1) * multiple
