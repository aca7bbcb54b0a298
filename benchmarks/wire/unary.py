"""One real frame at a time, by each transport."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import grpc
import numpy as np
from grpc_health.v1 import health_pb2
from grpc_health.v1.health_pb2_grpc import HealthStub

import boxsieve
from benchmarks.checks import as_tables, same_tables
from benchmarks.frames import DEPLOYMENT, as_video, real_frames
from benchmarks.harness import Contender, in_turn, race, wall_clock
from benchmarks.lean import CLASS_OFFSET
from benchmarks.targets import FOR_THE_RECORD, Row, Target, compare, costs_at_most, faster
from benchmarks.wire.plain_server import PlainClient
from boxsieve_client import Client
from boxsieve_server.allocator import keep_freed_memory
from tests.servers import MODELS_FILE, running_server

_PLAIN, _HEALTH, _DEFAULT = "plain server", "health check", "default client"
_FLOOR = "a health check and a call in process"
_BY_MODEL, _HALF = "default client, by model name", "default client, float16"
_BESIDE_PLAIN = {
    _DEFAULT: faster(3),
    "inline": faster(1.3),
    "prefilter": FOR_THE_RECORD,
    "shared_memory": FOR_THE_RECORD,
}
_clock = partial(wall_clock, seconds=0.08)


def run(rounds: int) -> list[Row]:
    keep_freed_memory()
    with ExitStack() as stack:
        enter = stack.enter_context
        default = enter(running_server("--config", MODELS_FILE)).address
        sharing = enter(running_server("--shared-memory")).address
        plain = enter(running_server(program=("-m", "benchmarks.wire.plain_server"))).address
        clients = {
            _DEFAULT: enter(Client(default)),
            "inline": enter(Client(default, transport="inline")),
            "prefilter": enter(Client(default, transport="prefilter")),
            "shared_memory": enter(Client(sharing, transport="shared_memory")),
        }
        baseline = PlainClient(enter(grpc.insecure_channel(plain)))
        health = HealthStub(enter(grpc.insecure_channel(default)))
        return [
            row
            for photo, frame in real_frames().items()
            for row in _race(
                photo,
                in_turn(_contenders(each, clients, baseline, health) for each in as_video(frame)),
                rounds,
            )
        ]


def _contenders(
    frame: np.ndarray, clients: dict[str, Client], baseline: PlainClient, health: HealthStub
) -> list[Contender]:
    def check_health() -> object:
        return health.Check(health_pb2.HealthCheckRequest())

    def same_as(inputs: np.ndarray) -> Callable[..., str]:
        return partial(same_tables, as_tables(boxsieve.postprocess(inputs, "yolov8", DEPLOYMENT)))

    def ours(name: str, client: Client, inputs: np.ndarray, **source: Any) -> Contender:
        same, call = same_as(inputs), partial(client.postprocess, inputs, **source)
        return Contender(name, call, lambda found: same(as_tables(found)), _clock)

    by_head = {"head": "yolov8", "options": DEPLOYMENT}
    return [
        Contender(
            _PLAIN, partial(baseline.postprocess, frame), partial(same_as(frame), excuse=CLASS_OFFSET), _clock
        ),
        Contender(_HEALTH, check_health, None, _clock),
        Contender(_FLOOR, lambda: (boxsieve.postprocess(frame, **by_head), check_health()), None, _clock),
        *(ours(name, client, frame, **by_head) for name, client in clients.items()),
        ours(_BY_MODEL, clients[_DEFAULT], frame, model="yolo"),
        ours(_HALF, clients[_DEFAULT], frame.astype(np.float16), **by_head),
    ]


def _race(photo: str, contenders: list[Contender], rounds: int) -> list[Row]:
    timings = race(contenders, rounds)
    rows = [(name, _HEALTH, costs_at_most(2.2)) for name in (_DEFAULT, _BY_MODEL, _HALF)]
    rows.append((_FLOOR, _HEALTH, Target(as_cost=True)))
    rows += [(name, _PLAIN, target) for name, target in _BESIDE_PLAIN.items()]
    return [
        compare(f"{photo} frame, unary, {name}", timings, peer, target, name) for name, peer, target in rows
    ]
