"""The CUDA back end beside its peers on a real GPU."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec

import cupy
import cupyx
import numpy as np

import boxsieve
from benchmarks.frames import DEPLOYMENT, busiest_frame, describe_frames, real_batch, real_frames
from benchmarks.gpu import workloads
from benchmarks.gpu.clocks import (
    device_clock,
    empty_launch,
    enqueue_clock,
    properties,
    read_once,
    stopping_time,
    waiting_clock,
)
from benchmarks.gpu.workloads import Workload
from benchmarks.harness import OURS, Clock, Contender, race
from benchmarks.machine import versions
from benchmarks.targets import FOR_THE_RECORD, Case, Row, Target, compare, costs_at_most, duration, faster
from boxsieve import engine

_DEVICE = "cuda"
_MEGABYTES, _BATCH_SIZE, _LARGEST_SCENE = 100, 32, 1_000_000
_NMS_COUNTS = (1_000, 10_000, 100_000)


def method() -> str:
    return (
        f"Card: {properties()['name'].decode()}; the targets are for an H100. {versions()}. "
        f"{describe_frames()} *Device* time lies between two events, which add a few µs, behind a kernel "
        "that holds the stream until the call is enqueued, and with L2 cleared unless the row says "
        "otherwise. `argwhere` waits for its count, so that round trip is in its device time. *Wall* time "
        "ends when the device is idle, and *host* time when the call returns. "
        "boxsieve's answers are checked against its CPU back end. "
        "An empty call is `server_info`, between the same client and server. "
        f"`batched_nms` has {workloads.CLASS_COUNT} classes; half of the rows of `get_valid_counts` and a "
        "tenth of the elements of `argwhere` pass."
    )


def cases() -> Iterator[Case]:
    """The crowded frame comes first, and the slowest cases last, in case time runs out."""
    frames = {photo: workloads.frames(f"{photo} frame", frame) for photo, frame in real_frames().items()}
    for photo in reversed(frames):
        yield Case(f"gpu-frame-{photo}", partial(_frame, frames[photo]))
    yield Case("gpu-host", _host)
    yield Case("gpu-cuda_ipc", partial(_cuda_ipc, frames[busiest_frame()[0]]))
    yield Case("gpu-batch", _batch)
    for make in (workloads.nms, workloads.batched_nms):
        for count in _NMS_COUNTS:
            yield Case(f"gpu-{make.__name__}-{count}", partial(_nms, make, count))
    yield Case("gpu-nms-3000", partial(_nms, workloads.nms, 3_000))  # Just too many for a frame's launches.
    yield Case("gpu-masks", _masks)
    yield Case("gpu-million", _million)
    yield Case("gpu-cancel", _cancel)
    yield Case("gpu-get_valid_counts", _get_valid_counts)
    yield Case("gpu-argwhere", _argwhere)


def _ours(workload: Workload, clock: Clock) -> Contender:
    return Contender(OURS, workload.on_device(), workload.checker(), clock)


def _reading(workload: Workload) -> Contender:
    return Contender(
        "reading it once", partial(read_once, cupy.asarray(workload.inputs[0])), None, device_clock
    )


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
    reading = _reading(workload)
    timings = race([cold, warm, reading], rounds)
    in_l2 = f"With the frame still in L2, {duration(timings['warm'].seconds)}."
    return [
        _within(f"{workload.work}, device", timings[OURS].seconds, 20e-6, in_l2),
        compare(f"{workload.work}, device", timings, reading.name, FOR_THE_RECORD),
        _against_torchvision(workload, "frame", faster(10), rounds),
        _against_the_host(workload, rounds),
    ]


def _host(rounds: int) -> list[Row]:
    photo, output = busiest_frame()
    workload = workloads.frames(f"{photo} frame", output)
    frame = cupy.asarray(workload.inputs[0])
    postprocessor = boxsieve.Postprocessor(frame, workloads.HEAD, DEPLOYMENT)
    prepared = Contender("Postprocessor", partial(postprocessor, frame), workload.checker(), enqueue_clock)
    empty = Contender("an empty launch", empty_launch(), None, enqueue_clock)
    timings = race([_ours(workload, enqueue_clock), prepared, empty], rounds)
    return [
        compare(f"{workload.work}, host", timings, empty.name, costs_at_most(20)),
        compare(
            f"{workload.work} by a Postprocessor, host", timings, empty.name, costs_at_most(8), prepared.name
        ),
    ]


def _against_the_host(workload: Workload, rounds: int) -> Row:
    """The copy is into pinned memory, which is the fastest way there."""
    frame, pinned = cupy.asarray(workload.inputs[0]), cupyx.empty_like_pinned(workload.inputs[0])
    on_host = Contender(
        "a copy + the CPU back end",
        lambda: workload.function(frame.get(out=pinned)),
        workload.checker(),
        waiting_clock,
    )
    timings = race([_ours(workload, waiting_clock), on_host], rounds)
    return compare(f"{workload.work}, wall", timings, on_host.name, faster(5))


def _cuda_ipc(workload: Workload, rounds: int) -> list[Row]:
    from boxsieve_client import Client
    from tests.servers import running_server

    with (
        running_server("--shared-memory", device=_DEVICE) as server,
        Client(server.address, transport="cuda_ipc") as client,
    ):
        call = partial(client.postprocess, cupy.asarray(workload.inputs[0]), workloads.HEAD, DEPLOYMENT)
        empty = Contender("an empty call", client.server_info, None)
        timings = race([Contender(OURS, call, workload.checker()), empty], rounds)
    return [compare(f"{workload.work} by cuda_ipc, wall", timings, empty.name, costs_at_most(2))]


def _batch(rounds: int) -> list[Row]:
    workload = workloads.frames(f"{_BATCH_SIZE} frames", real_batch(_BATCH_SIZE))
    reading = _reading(workload)
    timings = race([_ours(workload, device_clock), reading], rounds)
    return [compare(f"{workload.work}, device", timings, reading.name, costs_at_most(2))]


def _nms(make: Callable[[int], Workload], count: int, rounds: int) -> list[Row]:
    return [_against_torchvision(make(count), make.__name__, faster(3 if count <= 10_000 else 10), rounds)]


def _masks(rounds: int) -> list[Row]:
    work, peer = "20 masks at 1080p, wall", "process_mask_native"
    if reason := _why_no_torchvision() or (
        "" if find_spec("ultralytics") else "ultralytics is not installed"
    ):
        return [Row(work, peer, faster(5), remark=f"{reason}.")]
    from benchmarks.heads import float_segmentation, masked, native_masks

    inputs = float_segmentation()
    ours = Contender(OURS, partial(masked, *map(cupy.asarray, inputs)), None, waiting_clock)
    theirs = replace(native_masks(*inputs, _DEVICE), clock=waiting_clock)
    return [compare(work, race([ours, theirs], rounds), peer, faster(5))]


def _million(rounds: int) -> list[Row]:
    """torchvision is no peer here: its bit for each pair of boxes would take 125 GB."""
    workload = workloads.nms(_LARGEST_SCENE)
    ours, pool = _ours(workload, waiting_clock), cupy.get_default_memory_pool()
    before = pool.used_bytes()
    on_host = Contender("the CPU back end", partial(workload.function, *workload.inputs), None)
    timings, work = race([ours, on_host], rounds), f"{workload.work}, wall"
    growth = f"The device memory in use grew by {(pool.used_bytes() - before) / 1e6:.0f} MB."
    return [
        _within(work, timings[OURS].seconds, 5e-3, growth),
        compare(work, timings, on_host.name, FOR_THE_RECORD),
    ]


def _cancel(_rounds: int) -> list[Row]:
    """Equal boxes that never suppress each other, so that every pair is tested."""
    pile = np.tile(np.array([0, 0, 10, 10, 1, 0], np.float32), (1, _LARGEST_SCENE, 1))
    rows = []
    for method in ("greedy", "soft_linear"):
        options = boxsieve.Options(method=method, iou_threshold=1, max_detections=None)
        seconds = stopping_time(engine.prepare(pile, "rows", options), engine.backend_for(_DEVICE))
        rows.append(_within(f"cancelling {method} on {_LARGEST_SCENE:,} boxes, wall", seconds, 0.1))
    return rows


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
