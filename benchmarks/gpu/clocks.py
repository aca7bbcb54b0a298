"""Timing on a GPU. Everything runs on the default stream, which CuPy and torch share."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import cupy
import numpy as np

from benchmarks.harness import Call, wall_clock
from boxsieve import engine
from boxsieve.basics.errors import Cancelled

_SAMPLES = 9
_SPIN_CYCLES = 2_000_000  # About a millisecond: many times what the host needs to enqueue a call.
_THREADS, _BLOCKS_PER_SM = 256, 8
_WORD_BYTES = 16
_ENQUEUED_CALLS = 100
_RUNNING_SECONDS = 0.2


@cache
def properties() -> dict[str, Any]:
    return cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())


@cache
def _kernel(name: str) -> Any:
    return cupy.RawKernel(Path(__file__).with_name("yardsticks.cu").read_text("utf-8"), name)


@cache
def _buffer(byte_count: int) -> Any:
    return cupy.zeros(byte_count, np.uint8)


def read_once(array: Any) -> None:
    blocks = properties()["multiProcessorCount"] * _BLOCKS_PER_SM
    _kernel("read_all")((blocks,), (_THREADS,), (array, np.int64(array.nbytes // _WORD_BYTES), _buffer(4)))


def device_clock(call: Call, *, clear_l2: bool = True) -> float:
    """The time between two events round the call. It includes the host's only after the call has waited."""
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    samples = []
    for _ in range(_SAMPLES):
        if clear_l2:  # By reading, since dirty lines would be written back during the call.
            read_once(_buffer(4 * properties()["l2CacheSize"]))
        _kernel("spin")((1,), (1,), (np.int64(_SPIN_CYCLES),))
        start.record()
        call()
        end.record()
        end.synchronize()
        samples.append(cupy.cuda.get_elapsed_time(start, end) / 1e3)
    return median(samples)


def waiting_clock(call: Call) -> float:
    """Wall time from an idle device until the answer is complete on it."""
    synchronize = cupy.cuda.runtime.deviceSynchronize
    synchronize()
    return wall_clock(lambda: (call(), synchronize()))


def empty_launch() -> Call:
    return partial(_kernel("do_nothing"), (1,), (1,), ())


def enqueue_clock(call: Call) -> float:
    """The host's time alone, over too few calls to fill the stream's queue."""
    cupy.cuda.runtime.deviceSynchronize()
    call()
    start = time.perf_counter()
    for _ in range(_ENQUEUED_CALLS):
        call()
    return (time.perf_counter() - start) / _ENQUEUED_CALLS


def stopping_time(call: engine.Call, backend: engine.Backend) -> float:
    """From cancelling a running call until it has raised and the device is idle."""
    backend.warm_up()
    cancellation = engine.Cancellation()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(engine.run, [call], backend, engine.Control(cancellation=cancellation))
        time.sleep(_RUNNING_SECONDS)
        cancellation.cancel()
        start = time.perf_counter()
        if not isinstance(error := running.exception(), Cancelled):
            raise RuntimeError(f"the call was not cancelled, but ended with {error!r}")
    cupy.cuda.runtime.deviceSynchronize()
    return time.perf_counter() - start
