"""The processes that send the load, and the parent's side of the pipes to them.

The parent writes a `Workload`, then each `Stage` with its start time. A worker answers the first with None or
an error, and each stage with `Progress` messages and a `Tally`. It stops when the pipe closes.
"""

import asyncio
import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import NamedTuple

import uvloop

from boxsieve import DeviceUnavailable, InvalidInput
from boxsieve_client.load.calls import Caller, Workload
from boxsieve_client.load.pacing import StageRun
from boxsieve_client.load.stages import Stage
from boxsieve_client.load.tally import Tally

_PROGRESS_PERIOD_S = 0.5
_START_DELAY_S = 0.05
_CLOSED = (EOFError, OSError)  # The second, if a pipe closes in the middle of a message.
# A request that fails like this would fail every time.
_LASTING_FAULTS = ("INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION")


class Progress(NamedTuple):
    """Totals since the warm-up ended."""

    answered: int = 0
    failed: int = 0
    latency_s: float = 0


class WorkerDied(RuntimeError):
    pass


@contextmanager
def started_workers(workload: Workload, count: int) -> Iterator[list[Connection]]:
    """Their pipes, once every worker has connected and tried one request."""
    context = multiprocessing.get_context("spawn")  # neither gRPC nor CUDA survives a fork
    with ExitStack() as processes, ExitStack() as open_pipes:
        pipes = []
        for _ in range(count):
            ours, theirs = context.Pipe()
            pipes.append(open_pipes.enter_context(ours))
            process = context.Process(target=_work, args=[theirs], daemon=True)
            # The child inherits this, which leaves Ctrl-C to the parent even while the child is importing.
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            try:
                process.start()
            finally:
                signal.signal(signal.SIGINT, handler)
            theirs.close()
            processes.callback(process.kill)
            processes.callback(process.join, 5)
        for pipe in pipes:
            _send(pipe, workload)
        for pipe in pipes:
            _receive(pipe)
        yield pipes


def run_stage(pipes: Sequence[Connection], stage: Stage, on_progress: Callable[[Progress], None]) -> Tally:
    start = time.monotonic() + _START_DELAY_S
    latest: dict[object, Progress] = {}
    for seed, (pipe, share) in enumerate(zip(pipes, stage.split(len(pipes)), strict=False)):
        _send(pipe, (share, start, seed))
        latest[pipe] = Progress()
    total, running = Tally(), list(pipes[: len(latest)])
    while running:
        ready = wait(running)
        for pipe in [pipe for pipe in running if pipe in ready]:
            match _receive(pipe):
                case Progress() as progress:
                    latest[pipe] = progress
                    on_progress(Progress(*map(sum, zip(*latest.values(), strict=True))))
                case Tally() as tally:
                    total.add(tally)
                    running.remove(pipe)
    return total


def _send(pipe: Connection, message: object) -> None:
    with suppress(ConnectionError):  # the next read reports a worker that is gone
        pipe.send(message)


def _receive(pipe: Connection) -> object:
    try:
        message = pipe.recv()
    except _CLOSED:
        raise WorkerDied("a worker process of the load tester ended unexpectedly") from None
    if isinstance(message, Exception):
        raise message
    return message


def _work(pipe: Connection) -> None:
    with suppress(*_CLOSED):
        try:
            uvloop.run(_serve(pipe, pipe.recv()))
        except (InvalidInput, DeviceUnavailable, OSError) as error:
            pipe.send(error)


async def _serve(pipe: Connection, workload: Workload) -> None:
    async with Caller(workload) as caller:
        if (first := await caller.send()).status in _LASTING_FAULTS:
            raise InvalidInput(first.message)
        pipe.send(None)
        while True:
            stage, start, seed = await asyncio.to_thread(pipe.recv)
            pipe.send(await _run_reporting(StageRun(stage, caller.send, start, seed), pipe))


async def _run_reporting(run: StageRun, pipe: Connection) -> Tally:
    task, tally = asyncio.create_task(run.run()), run.tally
    try:
        while not (await asyncio.wait([task], timeout=_PROGRESS_PERIOD_S))[0]:
            pipe.send(Progress(len(tally.latency), tally.errors.total(), tally.latency.total_s))
        return task.result()
    finally:
        task.cancel()
        await asyncio.wait([task])
