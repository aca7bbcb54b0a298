"""Verified traffic of every kind over three replicas, while one is killed and another drained."""

import asyncio
import os
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import boxsieve
from boxsieve_client import AsyncClient, Client, ServiceError
from tests.frames import random_rows
from tests.soak.processes import cpu_ticks, memory_bytes, running_nginx, running_replicas

_FRAME_COUNT = 101
# Calls and streams of each client. Six streams over three replicas put some on each.
_LANES = 3
_LONGEST_S = 400


def bits_of(found):
    return {name: (array.shape, array.dtype, array.tobytes()) for name, array in vars(found).items()}


class Traffic:
    """Numbers the requests and checks their answers. `events` are run as the request of that number goes."""

    def __init__(self, request_count, events):
        self.frames = [random_rows(seed=seed) for seed in range(_FRAME_COUNT)]
        self.outcomes = Counter()
        self._expected = [bits_of(boxsieve.postprocess(frame, "rows")) for frame in self.frames]
        self._numbers, self._events = iter(range(request_count)), events
        self._deadline = time.monotonic() + _LONGEST_S
        self._lock = threading.Lock()

    def requests(self):
        """Each one's place in `frames`. All senders draw on one supply, so all are busy until the end."""
        while (number := next(self._numbers, None)) is not None and time.monotonic() < self._deadline:
            if number in self._events:
                self._events[number]()
            yield number % _FRAME_COUNT

    def streamed(self, sent):
        for place in self.requests():
            sent.append(place)
            yield self.frames[place]

    def check(self, place, found):
        self._count("right" if bits_of(found) == self._expected[place] else "wrong")

    @contextmanager
    def counting_failure(self):
        try:
            yield
        except ServiceError as error:
            self._count(str(error))

    def _count(self, outcome):
        with self._lock:
            self.outcomes[outcome] += 1


def _call(client, traffic):
    for place in traffic.requests():
        with traffic.counting_failure():
            traffic.check(place, client.postprocess(traffic.frames[place], "rows"))


def _stream(client, traffic):
    sent = deque()
    with traffic.counting_failure():
        for found in client.stream(traffic.streamed(sent), "rows"):
            traffic.check(sent.popleft(), found)


async def _call_and_stream(address, traffic):
    async def call():
        for place in traffic.requests():
            with traffic.counting_failure():
                traffic.check(place, await client.postprocess(traffic.frames[place], "rows"))

    async def stream():
        sent = deque()
        with traffic.counting_failure():
            async for found in client.stream(traffic.streamed(sent), "rows"):
                traffic.check(sent.popleft(), found)

    async with AsyncClient(address) as client:
        await asyncio.gather(*(send() for send in (stream, call) for _ in range(_LANES)))


def send_all(address, traffic):
    with Client(address) as client, ThreadPoolExecutor(2 * _LANES + 1) as pool:
        senders = [pool.submit(send, client, traffic) for send in (_stream, _call) for _ in range(_LANES)]
        senders.append(pool.submit(asyncio.run, _call_and_stream(address, traffic)))
        for sender in senders:
            sender.result()


@dataclass
class Failover:
    """`ticks` is the CPU time of each replica before the kill. Growth is from the first quarter's end."""

    request_count: int
    outcomes: Counter
    exit_statuses: list
    ticks: list
    server_growth_bytes: int
    client_growth_bytes: int

    @property
    def passed(self):
        all_served = min(self.ticks) * 10 > max(self.ticks)
        return self.outcomes == {"right": self.request_count} and self.exit_statuses == [-9, 0] and all_served


def fail_over(survivor, request_count, behind_nginx):
    with running_replicas(2) as (killed, drained):
        replicas, ticks, sizes = [killed, drained, survivor], [], []

        def note_ticks():
            ticks.append([cpu_ticks(replica.process.pid) for replica in replicas])

        def note_sizes():
            sizes.append([memory_bytes(pid) for pid in (survivor.process.pid, os.getpid())])

        events = {
            0: note_ticks,
            request_count // 4: note_sizes,
            request_count // 3 - 1: note_ticks,
            request_count // 3: killed.process.kill,
            request_count * 2 // 3: drained.process.terminate,
            request_count - 1: note_sizes,
        }
        traffic = Traffic(request_count, events)
        addresses = nullcontext([replica.address for replica in replicas])
        with running_nginx(replicas) if behind_nginx else addresses as address:
            send_all(address, traffic)
        assert len(sizes) == 2, f"the traffic stopped early: {traffic.outcomes}"
        statuses = [killed.wait(), drained.wait()]
    return Failover(request_count, traffic.outcomes, statuses, _changes(ticks), *_changes(sizes))


def _changes(samples):
    return [after - before for before, after in zip(*samples, strict=True)]
