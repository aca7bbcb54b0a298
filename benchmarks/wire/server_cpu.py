"""The server's CPU time for a streamed frame, by each transport, beside that for a health check."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

import boxsieve
from benchmarks.checks import as_tables, same_tables
from benchmarks.frames import DEPLOYMENT, as_video, real_frames
from benchmarks.harness import Call, Clock, Contender, race
from benchmarks.targets import Row, Target, compare, costs_at_most
from benchmarks.wire.stream import empty_server
from boxsieve_client import Client
from tests.servers import Server, running_server

_HEALTH = "health check"
_MOST_HEALTH_CHECKS = {"prefilter": 1, "shared_memory": 2, "inline": 7}
_PASSES = 6  # Over the frames, so that opening the stream hardly counts.


def _cpu_clock(server: Server) -> Clock:
    """For a call that returns a list with an item for each request."""
    clock_id = ~server.process.pid << 3 | 2  # As clock_getcpuclockid gives it. /proc counts only in ticks.

    def clock(call: Call) -> float:
        before = time.clock_gettime(clock_id)
        count = len(call())
        return (time.clock_gettime(clock_id) - before) / count

    return clock


def run(rounds: int) -> list[Row]:
    frames = [each for frame in real_frames().values() for each in as_video(frame)] * _PASSES
    expected = [
        table for frame in frames for table in as_tables(boxsieve.postprocess(frame, "yolov8", DEPLOYMENT))
    ]

    def check(answers: list[boxsieve.Detections]) -> str:
        return same_tables(expected, [table for found in answers for table in as_tables(found)])

    with ExitStack() as stack:
        enter = stack.enter_context
        ours, empty = enter(running_server("--shared-memory")), enter(empty_server(b""))

        def streaming(server: Server, transport: str) -> Callable[[], list[boxsieve.Detections]]:
            client = enter(Client(server.address, transport=transport))
            return lambda: list(client.stream(frames, "yolov8", DEPLOYMENT))

        ask = partial(HealthStub(enter(grpc.insecure_channel(ours.address))).Check, HealthCheckRequest())
        floors = {f"{transport}, empty handler": transport for transport in ("prefilter", "inline")}
        contenders = [
            Contender(_HEALTH, lambda: [ask() for _ in frames], None, _cpu_clock(ours)),
            *(
                Contender(name, streaming(ours, name), check, _cpu_clock(ours))
                for name in _MOST_HEALTH_CHECKS
            ),
            *(Contender(name, streaming(empty, floors[name]), None, _cpu_clock(empty)) for name in floors),
        ]
        timings = race(contenders, rounds)
    targets = {name: costs_at_most(most) for name, most in _MOST_HEALTH_CHECKS.items()}
    targets |= dict.fromkeys(floors, Target(as_cost=True))
    return [
        compare(f"server CPU for a streamed frame, {name}", timings, _HEALTH, target, name)
        for name, target in targets.items()
    ]
