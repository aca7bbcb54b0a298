"""A plan as the compiled code receives it: the job, and where in a tuple of arrays its addresses are.

Asking NumPy for one array's address from Python costs more than suppressing ten boxes. So a call passes the
address of one tuple, and compiled code reads its items and their data pointers as a C extension would.
"""

import ctypes
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from boxsieve.cpu.jit import Record, Vector, step
from boxsieve.cpu.memory import job_at, read_int64
from boxsieve.planning.job import Job, Results
from boxsieve.planning.plan import Plan
from boxsieve.results.allocation import result_layout

JOB_WORDS = ctypes.sizeof(Job) // 8

_TUPLE_ITEMS = tuple.__basicsize__
_ARRAY_DATA = object.__basicsize__  # The first field of NumPy's array struct, which is part of its ABI.


class Program(NamedTuple):
    """The tuple holds the arrays `input_names`, then one for each of `output_names`."""

    address: int
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    output_shapes: tuple[tuple[int, ...], ...]
    output_dtypes: tuple[np.dtype[Any], ...]
    output_bytes: int
    words: Vector  # The job, the number of bindings, and each one's word, item and offset.


@lru_cache(maxsize=1024)
def program_for(plan: Plan, width: int) -> Program:
    layout = result_layout(plan.outputs, plan.image_count, width)
    job = Job.from_buffer_copy(plan.template)
    job.results = layout.offsets  # From address 0, so that an output's offset can be its own address.
    input_names = tuple(dict.fromkeys(name for _, name, _ in plan.bindings))
    output_names, shapes, dtypes, _ = zip(*layout.placements, strict=True)
    bindings = [(word, input_names.index(name), offset) for word, name, offset in plan.bindings] + [
        ((Job.results.offset + getattr(Results, name).offset) // 8, item, 0)
        for item, name in enumerate(output_names, len(input_names))
    ]
    words = np.concatenate([np.frombuffer(bytes(job), np.int64), [len(bindings)], np.ravel(bindings)])
    return Program(words.ctypes.data, input_names, output_names, shapes, dtypes, layout.byte_count, words)


@step
def bind_job(program: int, arrays: int, words: Vector) -> Record:
    """Make the call's job in `words`. `arrays` is the id of the tuple."""
    for word in range(JOB_WORDS):
        words[word] = read_int64(program + 8 * word)
    bindings = program + 8 * (JOB_WORDS + 1)
    for binding in range(bindings, bindings + 24 * read_int64(bindings - 8), 24):
        array = read_int64(arrays + _TUPLE_ITEMS + 8 * read_int64(binding + 8))
        words[read_int64(binding)] = read_int64(array + _ARRAY_DATA) + read_int64(binding + 16)
    return job_at(np.int64(words.ctypes.data))
