"""Real servers on loopback, each in a process of its own."""

import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import cache
from pathlib import Path

EMULATOR = Path(__file__).parent / "emulator"
START_TIMEOUT_SECONDS = 400  # The first start on a machine compiles every kernel.


def _without_emulator():
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return [path for path in paths if path and Path(path).resolve() != EMULATOR.resolve()]


@cache
def has_real_gpu():
    probe = [sys.executable, "-c", "import cupy; assert cupy.cuda.runtime.getDeviceCount()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(_without_emulator())}
    return subprocess.run(probe, env=environment, capture_output=True).returncode == 0


def environment_for(device):
    """The environment of a process that uses `device`: CUDA is emulated where there is no GPU."""
    emulator = [str(EMULATOR)] if device.startswith("cuda") and not has_real_gpu() else []
    return os.environ | {"PYTHONPATH": os.pathsep.join(emulator + _without_emulator())}


class Server:
    """A server that is ready. Has `address`, `port`, `process`, and `log`, its output so far."""

    def __init__(self, *flags, device="cpu", port=0, env=None, program=("-m", "boxsieve_server")):
        self.device = device
        self.process = subprocess.Popen(
            [sys.executable, *program, "--port", str(port), "--device", device, *map(str, flags)],
            env=environment_for(device) | (env or {}),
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

    def wait(self, timeout=30):
        """The exit status, once the process has ended and its log is complete."""
        status = self.process.wait(timeout)
        self._reader.join(timeout)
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
