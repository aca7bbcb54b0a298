"""Ordinary frames from a process of their own, whose waits no other caller's copying can lengthen."""

import math
import select
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import cycle

import boxsieve
from boxsieve_client import Client, ServiceError
from tests.compare import assert_identical
from tests.frames import random_yolov8

_CONNECTION_COUNT = 8  # So that each of two workers has one.
_PAUSE_S = 0.03


@contextmanager
def bystander(address, token):
    """Gives a function that returns the longest wait since its last call. A failed frame waits forever."""

    def longest_wait():
        print(file=process.stdin, flush=True)
        return float(process.stdout.readline())

    command = [sys.executable, "-m", __name__, address, token]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        longest_wait()
        yield longest_wait


def main(address, token):
    frame = random_yolov8(1, 8400)
    expected, longest = boxsieve.postprocess(frame, "yolov8"), 0
    clients = [
        Client(address, transport="inline", token=token, retry=False) for _ in range(_CONNECTION_COUNT)
    ]
    for client in clients:
        client.postprocess(frame, "yolov8")
    for client in cycle(clients):
        began = time.monotonic()
        try:
            found = client.postprocess(frame, "yolov8")
            longest = max(longest, time.monotonic() - began)
            assert_identical(found, expected)
        except ServiceError:
            longest = math.inf
        if select.select([sys.stdin], [], [], _PAUSE_S)[0]:
            if not sys.stdin.readline():
                return
            print(longest, flush=True)
            longest = 0


if __name__ == "__main__":
    main(*sys.argv[1:])
