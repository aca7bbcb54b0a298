"""Long work is launched in turns, between which a cancellation or Ctrl-C is seen.

A turn is counted in tests of one pair of upright boxes. At 30 instructions a test, a T4 needs 30 ms to issue
either kind, and larger cards less.
"""

from boxsieve.planning.job import BoxFormat, Job

BLOCK_TURN = 2**26  # Where each image has one block.
GPU_TURN = 2**32  # Where the whole GPU shares the work.
STEP_PAIRS = 2**13  # What one step of a sequential method loses to its barriers.

_ROTATED_PAIR = 8
_BLOCKS_AT_ONCE = 32


def _weight(job: Job) -> int:
    return _ROTATED_PAIR if job.box_format == BoxFormat.CXCYWHR else 1


def block_turns(job: Job, pairs_per_image: int) -> float:
    return pairs_per_image * _weight(job) * max(job.image_count / _BLOCKS_AT_ONCE, 1) / BLOCK_TURN


def gpu_turns(job: Job, pairs_per_image: int) -> float:
    return pairs_per_image * _weight(job) * job.image_count / GPU_TURN


def items_per_turn(turns_each: float, multiple: int = 1) -> int:
    return max(int(1 / turns_each) // multiple, 1) * multiple
