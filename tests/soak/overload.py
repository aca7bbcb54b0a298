"""The load tester finds a server's capacity, and then offers it a multiple of that."""

import time

import uvloop

import boxsieve
from boxsieve import Head, Options
from boxsieve_client.load.calls import Caller, Workload
from boxsieve_client.load.pacing import StageRun
from boxsieve_client.load.stages import Stage
from tests.frames import random_rows, random_yolov8

# The tester shares the server's cores, and must outrun it. So either a request is much work in few bytes,
HEAVY_WORK = (
    random_rows(1, 4000),
    "rows",
    Options(method="soft_gaussian", class_agnostic=True, score_threshold=0.001),
)
# or it is a whole frame, and the server's event loop is made to spend 20 ms more on each.
LARGE_BODY = random_yolov8(1, 8400), "yolov8", Options()
SLOW_LOOP = """
import time
from boxsieve_server import cli
from boxsieve_server.rpc import dispatcher
parse = dispatcher.parse
dispatcher.parse = lambda *arguments: time.sleep(0.02) or parse(*arguments)
cli.main()
"""


def workload_of(server, job):
    frame, layout, options = job
    return Workload(
        client_arguments={"address": server.address, "transport": "inline", "timeout": 30, "retry": False},
        head=Head(layout),
        model=None,
        options=options,
        frames=[{"output": frame}],
        expected=[boxsieve.postprocess(frame, layout, options)],
        stream_count=0,
    )


def overload(server, job, seconds, multiple=2):
    """The best throughput of three closed loops, and the `Tally` of the open loop."""

    async def measure():
        async def run(seconds, **load):
            stage = Stage(warm_up_s=seconds / 4, duration_s=seconds, **load)
            return await StageRun(stage, caller.send, time.monotonic()).run()

        async with Caller(workload_of(server, job)) as caller:
            peak = max([(await run(seconds / 3, in_flight=count)).throughput for count in (2, 8, 32)])
            return peak, await run(seconds, in_flight=1024, rate=multiple * peak)

    return uvloop.run(measure())
