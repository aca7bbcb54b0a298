"""Real servers on loopback, each in a process of its own."""

import atexit
import json
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from tests.devices import subprocess_env

MODELS_FILE = Path(__file__).parent / "data" / "models.toml"
GATED = [str(Path(__file__).parent / "server" / "gated_server.py")]
START_TIMEOUT_SECONDS = 280  # The first start on a machine compiles every kernel.


class Server:
    """A server that is ready. Has `address`, `port`, `process`, and `log`, its output so far."""

    def __init__(self, *flags, device="cpu", port=0, env=None, program=("-m", "boxsieve_server")):
        self.device = device
        self.process = subprocess.Popen(
            [sys.executable, *program, "--port", str(port), "--device", device, *map(str, flags)],
            env=subprocess_env(**env or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.log = ""
        self._ended = False
        self._changed = threading.Condition()
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        try:
            listening = self.wait_for_log(r"listening on (\S+:(\d+))", START_TIMEOUT_SECONDS)
        except BaseException:
            self.kill()
            raise
        self.address, self.port = listening[1], int(listening[2])

    def _read_log(self):
        with self.process.stdout as lines:
            for line in lines:
                with self._changed:
                    self.log += line
                    self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def wait_for_log(self, pattern, timeout=30):
        with self._changed:
            self._changed.wait_for(lambda: self._ended or re.search(pattern, self.log), timeout)
            match = re.search(pattern, self.log)
        assert match, f"the server never logged {pattern!r}:\n{self.log}"
        return match

    def worker_ids(self):
        """Under --workers: the process that last began to serve in each place."""
        places = dict(re.findall(r"worker (\d+) is serving, as the process (\d+)", self.log))
        return [int(process_id) for process_id in places.values()]

    def http(self, path):
        """Under --metrics-port: the response to a GET. Raises `HTTPError`."""
        port = self.wait_for_log(r"metrics on port (\d+)")[1]
        return build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}", timeout=20)

    def metric_families(self):
        with self.http("/metrics") as page:
            return list(text_string_to_metric_families(page.read().decode()))

    def metrics(self):
        """Each sample, by its name and the values of its labels that are not empty."""
        return {
            (sample.name.removeprefix("boxsieve_"), *filter(None, sample.labels.values())): sample.value
            for family in self.metric_families()
            for sample in family.samples
        }

    def wait(self, timeout=30):
        """The exit status, once the process has ended and its log is complete."""
        status = self.process.wait(timeout)
        self._reader.join(timeout)
        self.process.stdin.close()
        return status

    def kill(self):
        self.process.kill()
        self.wait()

    def stop(self):
        """Send SIGTERM and return the exit status."""
        self.process.terminate()
        try:
            return self.wait()
        finally:
            self.process.kill()


@contextmanager
def running_server(*flags, **settings):
    """`with running_server("--shared-memory", device="cuda") as server: Client(server.address)`."""
    server = Server(*flags, **settings)
    try:
        yield server
    finally:
        server.stop()


@cache
def shared_server(device="cpu"):
    """One server per device for the whole test run, with shared memory and the models of MODELS_FILE."""
    server = Server("--shared-memory", "--config", MODELS_FILE, device=device)
    atexit.register(server.stop)
    return server


def wait_until(condition, timeout=20):
    """For a change in another process that nothing announces."""
    start = time.monotonic()
    while not condition():
        waited = time.monotonic() - start
        assert waited < timeout, "the condition never came true"
        time.sleep(min(0.01 + waited / 20, 0.1))


def model_table(name, head, options=None):
    """The TOML of a named model."""
    parts = {"head": vars(head), "options": vars(options) if options else {}}
    return "".join(
        f"models.{name}.{part}.{key} = {json.dumps(value)}\n"
        for part, settings in parts.items()
        for key, value in settings.items()
        if value is not None
    )
