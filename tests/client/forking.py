"""`python -m tests.client.forking ADDRESS SCENARIO [ROUNDS]`: a client that is used, and then inherited.

It runs in a process of its own, since what a fork inherits is the subject. It prints what the children saw.
"""

import asyncio
import itertools
import multiprocessing
import os
import socket
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import boxsieve
from boxsieve_client import AsyncClient, Client, ServiceError
from tests.frames import random_rows

FRAMES = [random_rows(1, 6000, seed) for seed in range(4)]  # Large enough for shared memory.
OPTIONS = boxsieve.Options(score_threshold=0, max_detections=20)
EXPECTED = [boxsieve.postprocess(frame, "rows", OPTIONS) for frame in FRAMES]


def verdict(number, found):
    return "right" if np.array_equal(found.boxes, EXPECTED[number].boxes) else "wrong"


def call(number):
    return verdict(number, client.postprocess(FRAMES[number], "rows", OPTIONS))


def in_child(action):
    """The child leaves through Python's own exit, which finalizes all that it inherited."""
    sys.stdout.flush()
    if not os.fork():
        try:
            print(action())
        except ServiceError as error:
            print(error)
        sys.exit()
    assert os.wait()[1] == 0


def pool(rounds=2):
    """Forks while another thread is calling."""
    outcomes, done = Counter(), threading.Event()
    beside = Counter()
    thread = threading.Thread(target=lambda: beside.update(call(0) for _ in iter(done.is_set, True)))
    thread.start()
    try:
        for _ in range(rounds):
            with multiprocessing.get_context("fork").Pool(2) as workers:
                outcomes.update(workers.map_async(call, [0, 1, 2, 3] * 10, chunksize=1).get(60))
    finally:
        done.set()
    thread.join()
    print(*outcomes, *beside)


def during_a_call():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        waiting = Client(f"127.0.0.1:{silent.getsockname()[1]}")
        answer = ThreadPoolExecutor(1).submit(waiting.server_info)
        with silent.accept()[0]:
            in_child(lambda: call(1))
            waiting.close()
            answer.exception()


def closing():
    in_child(lambda: (call(1), client.close())[0])
    in_child(lambda: "idle")


def stream():
    answers = client.stream(itertools.repeat(FRAMES[2]), "rows", OPTIONS)
    next(answers)
    in_child(lambda: next(answers))
    in_child(lambda: verdict(3, *client.stream(FRAMES[3:], "rows", OPTIONS)))
    print(*{verdict(2, found) for found in itertools.islice(answers, 30)})
    answers.close()
    call(0)
    in_child(lambda: verdict(3, *client.stream(FRAMES[3:], "rows", OPTIONS)))


def asynchronous():
    async def call_async():
        return verdict(1, await other.postprocess(FRAMES[1], "rows", OPTIONS))

    other = AsyncClient(sys.argv[1])
    in_child(lambda: asyncio.run(call_async()))
    loop = asyncio.new_event_loop()
    loop.run_until_complete(call_async())
    in_child(lambda: asyncio.run(call_async()))
    in_child(lambda: call(2))
    for _ in range(30):  # gRPC can crash a child that inherits two clients' slots, even one that only sleeps.
        call(0), loop.run_until_complete(call_async())
        if not os.fork():
            time.sleep(0.02)
            os._exit(0)
        assert os.wait()[1] == 0
    print(loop.run_until_complete(call_async()))


if __name__ == "__main__":
    client = Client(sys.argv[1], retry=False)
    call(0)
    globals()[sys.argv[2]](*map(int, sys.argv[3:]))
    print(call(0))
