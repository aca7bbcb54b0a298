"""The CUDA back end beside its peers on a real GPU."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import cupy

from benchmarks.frames import describe_frames, real_batch, real_frames
from benchmarks.gpu import workloads
from benchmarks.gpu.clocks import device_clock, properties, read_once, waiting_clock
from benchmarks.gpu.workloads import Workload
from benchmarks.harness import OURS, Clock, Contender, race
from benchmarks.machine import versions
from benchmarks.targets import Case, Row, Target, compare, costs_at_most, duration, faster

_DEVICE = "cuda"
_MEGABYTES, _BATCH_SIZE, _LARGEST_SCENE = 100, 32, 1_000_000
_NMS_SPEEDUPS = {1_000: 3, 10_000: 3, 100_000: 10}


def method() -> str:
    return (
        f"Card: {properties()['name'].decode()}; the targets are for an H100. {versions()}. "
        f"{describe_frames()} *Device* time lies between two events, which add a few µs, behind a kernel "
        "that holds the stream until the call is enqueued, and with L2 cleared unless the row says "
        "otherwise. `argwhere` waits for its count, so that round trip is in its device time. *Wall* time "
        "ends when the device is idle. boxsieve's answers are checked against its CPU back end. "
        f"`batched_nms` has {workloads.CLASS_COUNT} classes; half of the rows of `get_valid_counts` and a "
        "tenth of the elements of `argwhere` pass."
    )


def cases() -> Iterator[Case]:
    for photo, frame in real_frames().items():
        yield Case(f"gpu-frame-{photo}", partial(_frame, workloads.frames(f"{photo} frame", frame)))
    yield Case("gpu-batch", _batch)
    for make in (workloads.nms, workloads.batched_nms):
        for count in _NMS_SPEEDUPS:
            yield Case(f"gpu-{make.__name__}-{count}", partial(_nms, make, count))
    yield Case("gpu-million", _million)
    yield Case("gpu-get_valid_counts", _get_valid_counts)
    yield Case("gpu-argwhere", _argwhere)


def _ours(workload: Workload, clock: Clock) -> Contender:
    return Contender(OURS, workload.on_device(), workload.checker(), clock)


def _within(work: str, seconds: float, budget: float, remark: str = "") -> Row:
    return Row(work, "the budget", Target(1, duration(budget), as_cost=True), (seconds, budget), remark)


@cache
def _why_no_torchvision() -> str:
    try:
        from benchmarks.gpu import torch_peers

        torch_peers.check_usable(_DEVICE)
    except (ImportError, OSError, RuntimeError, AssertionError) as error:  # torch asserts that it has CUDA.
        return f"torchvision cannot use the GPU: {str(error).partition(chr(10))[0][:200]}"
    return ""


def _against_torchvision(workload: Workload, kind: str, target: Target, rounds: int) -> Row:
    """`kind` names the function of `torch_peers` that does this work."""
    work, ours = f"{workload.work}, wall", _ours(workload, waiting_clock)
    if reason := _why_no_torchvision():
        seconds = race([ours], rounds)[OURS].seconds
        return Row(work, "torchvision", target, remark=f"{reason}. boxsieve took {duration(seconds)}.")
    from benchmarks.gpu import torch_peers

    peers = [replace(peer, clock=waiting_clock) for peer in getattr(torch_peers, kind)(workload, _DEVICE)]
    return compare(work, race([ours, *peers], rounds), [peer.name for peer in peers], target)


def _frame(workload: Workload, rounds: int) -> list[Row]:
    cold = _ours(workload, device_clock)
    warm = replace(cold, name="warm", clock=partial(device_clock, clear_l2=False))
    timings = race([cold, warm], rounds)
    in_l2 = f"With the frame still in L2, {duration(timings['warm'].seconds)}."
    return [
        _within(f"{workload.work}, device", timings[OURS].seconds, 25e-6, in_l2),
        _against_torchvision(workload, "frame", faster(10), rounds),
    ]


def _batch(rounds: int) -> list[Row]:
    workload = workloads.frames(f"{_BATCH_SIZE} frames", real_batch(_BATCH_SIZE))
    reading = Contender(
        "reading them once", partial(read_once, cupy.asarray(workload.inputs[0])), None, device_clock
    )
    timings = race([_ours(workload, device_clock), reading], rounds)
    return [compare(f"{workload.work}, device", timings, reading.name, costs_at_most(2))]


def _nms(make: Callable[[int], Workload], count: int, rounds: int) -> list[Row]:
    return [_against_torchvision(make(count), make.__name__, faster(_NMS_SPEEDUPS[count]), rounds)]


def _million(rounds: int) -> list[Row]:
    workload = workloads.nms(_LARGEST_SCENE)
    ours, pool = _ours(workload, waiting_clock), cupy.get_default_memory_pool()
    before = pool.used_bytes()
    seconds = race([ours], rounds)[OURS].seconds
    growth = f"The device memory in use grew by {(pool.used_bytes() - before) / 1e6:.0f} MB."
    return [_within(f"{workload.work}, wall", seconds, 10e-3, growth)]


def _device_copy(workload: Workload) -> Contender:
    source = cupy.asarray(workload.inputs[0])
    target = cupy.empty_like(source)
    copy = partial(target.data.copy_from_device_async, source.data, source.nbytes)
    return Contender("a device copy", copy, None, device_clock)


def _get_valid_counts(rounds: int) -> list[Row]:
    workload = workloads.get_valid_counts(_MEGABYTES)
    copy = _device_copy(workload)
    timings = race([_ours(workload, device_clock), copy], rounds)
    return [compare(f"{workload.work}, device", timings, copy.name, costs_at_most(2))]


def _argwhere(rounds: int) -> list[Row]:
    workload = workloads.argwhere(_MEGABYTES)
    copy = _device_copy(workload)
    peer = Contender(
        "cupy.argwhere",
        partial(cupy.argwhere, cupy.asarray(workload.inputs[0])),
        workload.checker(),
        device_clock,
    )
    timings = race([_ours(workload, device_clock), copy, peer], rounds)
    work = f"{workload.work}, device"
    return [compare(work, timings, copy.name, costs_at_most(2)), compare(work, timings, peer.name, faster(1))]
