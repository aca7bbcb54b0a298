"""One real frame at a time, by each transport."""

from contextlib import ExitStack
from functools import partial

import grpc
import numpy as np

import boxsieve
from benchmarks.checks import as_tables, same_tables
from benchmarks.frames import DEPLOYMENT, real_frames
from benchmarks.harness import Contender, race, wall_clock
from benchmarks.lean import CLASS_OFFSET
from benchmarks.targets import FOR_THE_RECORD, Row, compare, faster
from benchmarks.wire.plain_server import PlainClient
from boxsieve_client import Client
from boxsieve_server.allocator import keep_freed_memory
from tests.servers import running_server

_PLAIN = "plain server"
_TARGETS = {"default client": faster(3), "inline": faster(1.3)}
_clock = partial(wall_clock, seconds=0.08)


def run(rounds: int) -> list[Row]:
    keep_freed_memory()
    with ExitStack() as stack:
        enter = stack.enter_context
        default, sharing = enter(running_server()).address, enter(running_server("--shared-memory")).address
        plain = enter(running_server(program=("-m", "benchmarks.wire.plain_server"))).address
        clients = {
            "default client": enter(Client(default)),
            "inline": enter(Client(default, transport="inline")),
            "prefilter": enter(Client(default, transport="prefilter")),
            "shared_memory": enter(Client(sharing, transport="shared_memory")),
        }
        baseline = PlainClient(enter(grpc.insecure_channel(plain)))
        frames = real_frames().items()
        return [row for photo, frame in frames for row in _race(photo, frame, clients, baseline, rounds)]


def _race(
    photo: str, frame: np.ndarray, clients: dict[str, Client], baseline: PlainClient, rounds: int
) -> list[Row]:
    same = partial(same_tables, as_tables(boxsieve.postprocess(frame, "yolov8", DEPLOYMENT)))
    contenders = [
        Contender(_PLAIN, partial(baseline.postprocess, frame), partial(same, excuse=CLASS_OFFSET), _clock)
    ]
    for name, client in clients.items():
        call = partial(client.postprocess, frame, "yolov8", DEPLOYMENT)
        contenders.append(Contender(name, call, lambda found: same(as_tables(found)), _clock))
    timings = race(contenders, rounds)
    return [
        compare(
            f"{photo} frame, unary, {name}", timings, _PLAIN, _TARGETS.get(name, FOR_THE_RECORD), ours=name
        )
        for name in clients
    ]
