"""Compile the CPU and CUDA kernels side by side, so that the test workers do not each compile both."""

import subprocess
import sys

from tests.devices import subprocess_env

WARM_UP = "from boxsieve.backends import backend_for; backend_for({!r}).warm_up()"

if __name__ == "__main__":
    commands = ([sys.executable, "-c", WARM_UP.format(device)] for device in ("cpu", "cuda"))
    processes = [subprocess.Popen(command, env=subprocess_env()) for command in commands]
    statuses = [process.wait() for process in processes]
    sys.exit(any(statuses))
