"""Many callers at once: cameras that keep their own pace, and what a frame costs the server."""

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import numpy as np

import boxsieve
from benchmarks.checks import as_tables, same_tables
from benchmarks.frames import real_frames
from benchmarks.targets import Table, duration, figure
from boxsieve_client import Client, Frame
from tests.servers import Server, running_server
from tests.soak.processes import cpu_seconds

_CAMERA_COUNT, _FRAMES_A_SECOND = 16, 30
_THRESHOLDS = {"door": 0.25, "yard": 0.4}
_STREAM_COUNT, _FRAMES_A_STREAM = 8, 30


def _camera(server: Server, number: int, start: float, seconds: int) -> list[float]:
    """How late each answer was, counted from when its frame was due."""
    model, threshold = list(_THRESHOLDS.items())[number % 2]
    frames = list(real_frames().values())
    expected = [
        as_tables(boxsieve.postprocess(frame, "yolov8", score_threshold=threshold)) for frame in frames
    ]

    def shoot() -> Iterator[Frame]:
        for count, frame in enumerate(islice(cycle(frames), seconds * _FRAMES_A_SECOND)):
            due = start + (count + number / _CAMERA_COUNT) / _FRAMES_A_SECOND
            time.sleep(max(due - time.monotonic(), 0))
            yield Frame(frame, id=due)

    with Client(server.address) as client:
        answers = [(time.monotonic() - found.id, found) for found in client.stream(shoot(), model=model)]
    time.sleep(0.2)  # Checking would slow the cameras that are still running.
    for tables, (_, found) in zip(cycle(expected), answers):
        same_tables(tables, as_tables(found))
    return [lateness for lateness, _ in answers]


def cameras(rounds: int) -> list[Table]:
    seconds = max(rounds, 2)
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "models.toml")
        models = [
            f'models.{name} = {{ head = "yolov8", options.score_threshold = {at} }}'
            for name, at in _THRESHOLDS.items()
        ]
        config.write_text("\n".join(models))
        with running_server("--config", config) as server, ThreadPoolExecutor(_CAMERA_COUNT) as pool:
            start = time.monotonic() + 1
            late = np.array(
                list(pool.map(lambda n: _camera(server, n, start, seconds), range(_CAMERA_COUNT)))
            )
    first, last = (
        float(np.median(part)) for part in (late[:, :_FRAMES_A_SECOND], late[:, -_FRAMES_A_SECOND:])
    )
    row = (
        f"{_CAMERA_COUNT * _FRAMES_A_SECOND * seconds:,}",
        f"{late.size:,}",
        *map(duration, (first, last, float(np.percentile(late, 99)))),
        "met" if last < 1 / _FRAMES_A_SECOND else "MISSED",
    )
    method = (
        f"{_CAMERA_COUNT} threads, each with a default client, stream {_FRAMES_A_SECOND} real frames "
        f"a second for {seconds} s to two named models of a default server. A delay runs from when the "
        "frame was due."
    )
    header = (
        "offered",
        "answered",
        "p50 delay, first second",
        "p50 delay, last second",
        "p99 delay",
        "result",
    )
    return [Table("A fleet of cameras", method, header, [row])]


def _saturate(server: Server, clients: list[Client]) -> tuple[float, float]:
    """A frame's share of the server's CPU time, and of the time that passed."""

    def send(client: Client) -> int:
        return len(list(client.stream(islice(cycle(real_frames().values()), _FRAMES_A_STREAM), "yolov8")))

    def spent() -> np.ndarray:
        return np.array([sum(map(cpu_seconds, [server.process.pid, *server.worker_ids()])), time.monotonic()])

    with ThreadPoolExecutor(len(clients)) as pool:
        before = spent()
        count = sum(pool.map(send, clients))
        return tuple((spent() - before) / count)


def sizing(rounds: int) -> list[Table]:
    setups = [("prefilter", 1), ("shared_memory", 1), ("inline", 1), ("inline", 2)]
    with ExitStack() as stack:
        enter = stack.enter_context
        servers = {count: enter(running_server("--shared-memory", "--workers", count)) for count in (1, 2)}
        clients = [
            [enter(Client(servers[count].address, transport=transport)) for _ in range(_STREAM_COUNT)]
            for transport, count in setups
        ]
        samples = [
            [_saturate(servers[count], each) for (_, count), each in zip(setups, clients, strict=True)]
            for _ in range(rounds + 1)
        ]
    rows = []
    for (transport, count), taken in zip(setups, zip(*samples[1:], strict=True), strict=True):
        cpu, elapsed = map(median, zip(*taken, strict=True))
        rows.append((transport, str(count), duration(cpu), figure(1 / elapsed)))
    method = (
        f"{_STREAM_COUNT} clients in one process stream real frames as fast as they can. CPU time "
        "is that of all the server's threads and processes. The clients share its cores, so the last "
        "column is not its capacity, and shows what a second worker adds only where cores are spare."
    )
    header = (
        "transport",
        "workers",
        "server CPU a frame",
        "frames a second here",
    )
    return [Table("What a frame costs the server", method, header, rows)]
