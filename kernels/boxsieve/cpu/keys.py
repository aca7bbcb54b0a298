"""A candidate's key, whose rising order is the rank order. CUDA twin: keys.cuh; here keys are signed."""

import numpy as np

from boxsieve.cpu.jit import ZERO, Float, Record, inlined
from boxsieve.cpu.memory import bits_float, float_bits

NO_KEY = 2**63 - 1
NUMBER_MASK = 2**32 - 1


@inlined
def _flip_negatives(bits: int) -> int:
    """Its own inverse: turns float bits into an integer that rises with the float, and back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@inlined
def make_key(score: Float, number: int) -> int:
    bits = int(np.int64(float_bits(score + ZERO)))  # Adding 0.0 turns -0.0 into 0.0.
    return (-(2**31) if score != score else ~_flip_negatives(bits)) << 32 | number


@inlined
def score_of(key: int) -> Float:
    return bits_float(np.int32(_flip_negatives(~(key >> 32))))


@inlined
def position_of(job: Record, key: int) -> tuple[int, int]:
    """The candidate's row and column."""
    number = key & NUMBER_MASK
    if job.scores.column_count == 1:
        return number, 0
    row = int(np.int64(np.uint32(number) // np.uint32(job.scores.column_count)))
    return row, number - row * job.scores.column_count
