"""The batcher, on stand-in back ends whose jobs the tests hold up."""

import asyncio
import threading
from contextlib import asynccontextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput, Options, engine
from boxsieve.running.cpu.backend import CpuBackend
from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import Expired, NeedsMemory
from boxsieve_server.scheduling import runner
from boxsieve_server.scheduling.batcher import Batcher
from boxsieve_server.scheduling.computations import LibraryCall, Postprocessing
from boxsieve_server.scheduling.lanes import LANES, Entry
from tests.compare import assert_same_image
from tests.frames import random_rows


def stand_in(name):
    backend = CpuBackend()
    backend.name = name
    backend.stages = lambda control: nullcontext(name)
    return backend


def as_is(result, timing, check_size):
    return result, timing


def call(function):
    return LibraryCall({}, as_is, lambda arrays: SimpleNamespace(cost=engine.Cost(), run=function))


def postprocess(rows):
    head = Head("rows", extra_count=max(rows.shape[2] - 6, 0))
    return Postprocessing({"": rows}, as_is, head, Options())


@asynccontextmanager
async def held_up(*devices):
    """A batcher whose every worker is busy until `release(count)`."""
    backends = [stand_in(name) for name in devices]
    worker_count = sum(map(LANES[0].thread_count, backends))
    batcher, gate, arrived = (
        Batcher(backends, Settings(), None),
        threading.Semaphore(0),
        threading.Barrier(worker_count + 1),
    )
    holding = [
        batcher.submit(call(lambda _: (arrived.wait(), gate.acquire())), None) for _ in range(worker_count)
    ]
    arrived.wait(20)
    try:
        yield batcher, gate.release
    finally:
        gate.release(worker_count)
        await asyncio.gather(*holding)
        batcher.stop()


@pytest.fixture
def batches(monkeypatch):
    """The row counts of each batch that reaches the library."""
    seen, run = [], engine.run

    def record(requests, backend, control):
        if isinstance(requests[0], SimpleNamespace):
            return run(requests, backend, control)
        seen.append([request.plan.row_count for request in requests])
        return [backend.name] * len(requests)

    monkeypatch.setattr(engine, "run", record)
    return seen


def test_what_is_waiting_is_joined_up_to_a_budget(batches):
    async def scenario():
        async with held_up("cuda:0") as (batcher, release):
            large = np.broadcast_to(np.float64(0), (1, 2**13, 768))  # 48 MiB, to the batcher.
            frames = [random_rows(1, 1), random_rows(1, 2), large, large, *[random_rows(1, 3)] * 40]
            answers = [batcher.submit(postprocess(rows), None) for rows in frames]
            release(1)
            await asyncio.gather(*answers)

    asyncio.run(scenario())
    assert batches == [[1, 2, 2**13], [2**13] + [3] * 31, [3] * 9]


def test_withdrawn_and_expired_jobs_never_run(batches):
    async def scenario():
        async with held_up("cpu") as (batcher, release):
            batcher.withdraw(batcher.submit(postprocess(random_rows(1, 3001)), None))
            expired = batcher.submit(postprocess(random_rows(1, 3002)), 0)
            wanted = batcher.submit(postprocess(random_rows(1, 3003)), 100)
            release(1)
            await wanted
            with pytest.raises(Expired):
                await expired

    asyncio.run(scenario())
    assert batches == [[3003]]


def test_each_gpu_has_two_workers_and_keeps_its_own_jobs():
    async def scenario():
        async with held_up("cuda:0", "cuda:1") as (batcher, release):
            bound = [call(lambda device: device) for _ in range(8)]
            for number, job in enumerate(bound):
                job.device = f"cuda:{number % 2}"
            answers = [batcher.submit(job, None) for job in bound]
            release(4)
            return [device for device, _ in await asyncio.gather(*answers)]

    assert asyncio.run(scenario()) == ["cuda:0", "cuda:1"] * 4


def test_a_failure_in_a_batch_fails_one_job(monkeypatch):
    run = engine.run

    def out_of_memory_on_seven_rows(requests, backend, control):
        if any(request.plan.row_count == 7 for request in requests):
            raise MemoryError
        return run(requests, backend, control)

    monkeypatch.setattr(engine, "run", out_of_memory_on_seven_rows)
    frames = [random_rows(1, 7), random_rows()[..., :2], random_rows()]
    worker = runner.Runner(CpuBackend(), Settings(), None)
    failed, refused, (found, _) = worker.run([Entry(postprocess(rows), None, 60) for rows in frames]).values()
    assert (type(failed), type(refused)) == (MemoryError, InvalidInput)
    assert_same_image(found[0], boxsieve.postprocess(frames[2], "rows")[0])


@pytest.mark.parametrize(
    ("inputs", "layout", "options"),
    [
        (np.zeros((1, 84, 8400), "f4"), "yolov8", Options(multi_label=True)),  # For its workspace.
        (random_rows(), "rows", Options(max_detections=10**5)),  # For its result.
    ],
)
def test_a_job_asks_for_the_memory_that_it_needs_and_runs_with_it(inputs, layout, options):
    job = Postprocessing({"": inputs}, as_is, Head(layout), options)
    worker, job.spare_bytes = runner.Runner(CpuBackend(), Settings(), None), 2**20
    [need] = worker.run([Entry(job, None, 60)]).values()
    assert isinstance(need, NeedsMemory)
    assert 5 * 10**6 < need.size < 20 * 10**6
    job.spare_bytes = need.size * 5 // 4
    [(found, _)] = worker.run([Entry(job, None, 60)]).values()
    assert len(found) == 1


def test_only_tiny_jobs_run_on_the_event_loop(batches):
    async def done_at_once(device, job):
        batcher = Batcher([stand_in(device)], Settings(), None)
        batcher.stop()
        return batcher.answer_inline(job) is not None

    long_padding = Postprocessing({"": random_rows()}, as_is, Head("rows"), Options(max_detections=10**4))
    assert asyncio.run(done_at_once("cpu", postprocess(random_rows())))
    assert not asyncio.run(done_at_once("cuda:0", postprocess(random_rows())))
    wide_padding = postprocess(np.empty((1, 0, 10**4), "f4"))
    for job in (
        postprocess(random_rows(1, 2000)),
        postprocess(random_rows(100, 10)),
        long_padding,
        wide_padding,
    ):
        assert not asyncio.run(done_at_once("cpu", job))


def test_long_jobs_wait_for_each_other_and_hold_up_no_quick_one(monkeypatch):
    gate, running = threading.Event(), []

    def hold_the_long(requests, backend, control):
        if (row_count := requests[0].plan.row_count) > 10**6:
            running.append(row_count)
            gate.wait(20)
        return [None] * len(requests)

    async def scenario():
        batcher = Batcher([stand_in("cuda:0")], Settings(), None)
        large = postprocess(np.broadcast_to(np.float32(1), (1, 2**20, 6)))
        long_answers = [batcher.submit(large, None) for _ in range(5)]
        while not running:
            await batcher.submit(postprocess(random_rows()), None)
        await batcher.submit(postprocess(random_rows()), None)
        assert len(running) == 1
        gate.set()
        await asyncio.gather(*long_answers)
        batcher.stop()

    monkeypatch.setattr(engine, "run", hold_the_long)
    asyncio.run(scenario())
    assert len(running) == 5


def test_large_masks_do_not_run_inline_and_are_weighed_by_their_photos():
    inputs = {"output": np.ones((1, 100, 7), "f4"), "protos": np.ones((1, 1, 2, 2), "f4")}
    head = Head("end_to_end", mask_count=1, input_size=(8, 8))
    small, large = (Postprocessing(inputs, as_is, head, Options(), [(side, side)]) for side in (8, 4000))
    assert small.inline_call()
    assert not large.inline_call()
    entry = Entry(large, None, 60)
    assert runner.Runner(CpuBackend(), Settings(), None, LANES[0].most_work).run([entry]) == {entry: None}
