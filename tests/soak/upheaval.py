"""Verified traffic to two workers, while one is killed and the models are reloaded."""

import os
import signal
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boxsieve
from boxsieve_client import Client, Frame
from tests.frames import random_yolov8
from tests.servers import running_server, wait_until
from tests.soak.failover import Traffic, bits_of, send_all

_FRAME = random_yolov8(1, 2000)
_OLD, _NEW = 0.9, 0.3  # A prefilter for the first would lose detections of the second.


def _model(threshold):
    return f'[models.yolo]\nhead = "yolov8"\noptions.score_threshold = {threshold}\n'


def _follow_model(server, done):
    """A frame that is taken after the reload must be answered by the new model, and any other by either."""
    old, new = (
        bits_of(boxsieve.postprocess(_FRAME, "yolov8", score_threshold=each)) for each in (_OLD, _NEW)
    )

    def frames():
        while not done.wait(0.01):
            yield Frame(_FRAME, id="reloaded the models" in server.log)
        yield Frame(_FRAME, id=True)

    with Client(server.address) as client:
        return Counter(
            "right" if bits_of(found) in ([new] if found.id else [old, new]) else "wrong"
            for found in client.stream(frames(), model="yolo")
        )


def kill_and_reload(request_count):
    """The outcomes of the numbered requests and of the named model's frames, and the server's exit status."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(4) as pool:
        (config := Path(folder, "server.toml")).write_text(_model(_OLD))
        with running_server("--workers", 2, "--config", config, "--shared-memory") as server:
            doomed, done = server.worker_ids()[0], threading.Event()
            events = {
                request_count // 3: lambda: os.kill(doomed, signal.SIGKILL),
                request_count // 2: lambda: (
                    config.write_text(_model(_NEW)),
                    server.process.send_signal(signal.SIGHUP),
                ),
            }
            followers, traffic = (
                [pool.submit(_follow_model, server, done) for _ in range(4)],
                Traffic(request_count, events),
            )
            try:
                send_all(server.address, traffic)
                server.wait_for_log("reloaded the models")
                wait_until(lambda: doomed not in server.worker_ids(), 100)
            finally:
                done.set()
            by_model = sum((follower.result() for follower in followers), Counter())
    return traffic.outcomes, by_model, server.process.returncode
