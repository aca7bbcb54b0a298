"""The processes of a soak, and what Linux says of them."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.servers import running_server, wait_until

MIB = 2**20
NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")

_NGINX_SITE = Path(__file__).resolve().parents[2] / "deploy" / "nginx.conf"
_NGINX_MAIN = """
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {}
http {
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    include site.conf;
}
"""


@contextmanager
def running_replicas(count):
    def start(_):
        return stack.enter_context(running_server())

    with ExitStack() as stack:
        with ThreadPoolExecutor(count) as pool:
            servers = list(pool.map(start, range(count)))
        yield servers


@contextmanager
def running_nginx(replicas):
    """The address of deploy/nginx.conf, with only its ports changed."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    ports = iter([*(replica.port for replica in replicas), port])
    site = re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda _: str(next(ports)), _NGINX_SITE.read_text())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "site.conf").write_text(site)
        Path(folder, "nginx.conf").write_text(_NGINX_MAIN)
        with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as nginx:
            try:
                wait_until(lambda: Path(folder, "nginx.pid").exists() or nginx.poll() is not None)
                assert nginx.poll() is None, Path(folder, "error.log").read_text()
                yield f"127.0.0.1:{port}"
            finally:
                nginx.kill()


@contextmanager
def on_separate_cores(server):
    """The server on one core and this process on the others, so that more load takes no time from it."""
    cores = sorted(os.sched_getaffinity(0))
    _pin(server.process.pid, cores[:1])
    _pin(os.getpid(), cores[1:] or cores)
    try:
        yield
    finally:
        for pid in (server.process.pid, os.getpid()):
            _pin(pid, cores)


def _pin(pid, cores):
    for thread in os.listdir(f"/proc/{pid}/task"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)


def memory_bytes(pid, field="VmRSS"):
    """VmHWM is the peak."""
    return int(re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def reset_peak_memory(pid):
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def cpu_ticks(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))


def cpu_seconds(pid):
    return cpu_ticks(pid) / os.sysconf("SC_CLK_TCK")
