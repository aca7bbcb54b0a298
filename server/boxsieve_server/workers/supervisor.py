"""The process that starts the workers, replaces those that die, and stands for all of them."""

import asyncio
import logging
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Pipe
from tempfile import TemporaryDirectory
from typing import Any

from prometheus_client.multiprocess import mark_process_dead

from boxsieve_server.config.reloading import Reloadable, Reloader
from boxsieve_server.counters import SharedCounters
from boxsieve_server.errors import CannotStart
from boxsieve_server.listening import reserved_port
from boxsieve_server.observability.http import start_http
from boxsieve_server.observability.statistics import METRICS_FOLDER_VARIABLE
from boxsieve_server.regions.registry import Registry
from boxsieve_server.server import STOP_SIGNALS, announce
from boxsieve_server.workers.link import BROKEN, Remote, answer_calls
from boxsieve_server.workers.metrics import WorkerMetrics

log = logging.getLogger(__name__)

_RESTART_PAUSE_SECONDS = 0.2


@dataclass
class _Worker:
    index: int
    process: asyncio.subprocess.Process
    remote: Remote
    has_served: bool = False
    start_error: str = ""


async def supervise(reloader: Reloader) -> None:
    """Return after SIGTERM or SIGINT, once every worker has drained. Raises `CannotStart`."""
    # /dev/shm is writable even in a container whose root is not.
    with reserved_port(reloader.settings) as port, TemporaryDirectory("-boxsieve", dir="/dev/shm") as folder:
        await _Supervisor(reloader, port, folder).run()


class _Supervisor:
    """`folder` holds the memory that the processes share: their counters and their metrics."""

    def __init__(self, reloader: Reloader, port: int, folder: str) -> None:
        self._workers: dict[int, _Worker] = {}
        self._has_announced = self._is_stopping = False
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self._stop)
        self._reloader, self._folder = reloader, folder
        self._settings = settings = reloader.settings.model_copy(update={"port": port})
        self._counters = SharedCounters.in_folder(folder, settings.workers)
        self._registry, self._lock = Registry(settings.max_regions, self._counters), threading.Lock()
        self._threads = ThreadPoolExecutor(settings.workers)

    async def run(self) -> None:
        start_http(self._settings, self._counters, WorkerMetrics(self._folder, self._serving))
        self._reloader.watch(self._reload)
        keepers = [self._keep_running(index) for index in range(self._settings.workers)]
        for error in await asyncio.gather(*keepers, return_exceptions=True):
            if error:
                raise error

    def _serving(self) -> dict[int, Remote]:
        return {each.process.pid: each.remote for each in list(self._workers.values()) if each.has_served}

    def _stop(self) -> None:
        self._is_stopping = True
        for worker in self._workers.values():
            with suppress(ProcessLookupError):
                worker.process.terminate()

    def _reload(self, current: Reloadable) -> None:
        for worker in list(self._workers.values()):
            with suppress(*BROKEN):
                worker.remote.reload(current)

    async def _keep_running(self, index: int) -> None:
        try:
            while not self._is_stopping:
                worker, status = await self._run_worker(index)
                ending = f"worker {index} ended with the status {status}"
                if self._is_stopping:
                    if status and worker.has_served:
                        raise CannotStart(f"{ending} while draining")
                elif not worker.has_served and (status > 0 or not self._has_announced):
                    raise CannotStart(worker.start_error or f"{ending} before it was ready")
                else:
                    log.error("%s, and will be replaced", ending)
                    await asyncio.sleep(_RESTART_PAUSE_SECONDS)
        except Exception:
            self._stop()
            raise

    async def _run_worker(self, index: int) -> tuple[_Worker, int]:
        (to_worker, its_input), (from_worker, its_output) = Pipe(), Pipe()
        with its_input, its_output:
            files = its_input.fileno(), its_output.fileno()
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "boxsieve_server.workers.worker", *map(str, [index, *files])),
                pass_fds=files,
                env=os.environ | {METRICS_FOLDER_VARIABLE: self._folder},
                start_new_session=True,  # A terminal's Ctrl-C then reaches it once, through the supervisor.
            )
        worker = self._workers[index] = _Worker(index, process, Remote(to_worker))
        if self._is_stopping:
            self._stop()
        answering = self._threads.submit(answer_calls, from_worker, partial(self._answer, worker))
        status = await process.wait()
        del self._workers[index]
        self._counters.clear(index)
        mark_process_dead(index, self._folder)  # type: ignore[no-untyped-call]
        await asyncio.wrap_future(answering)
        self._answer(worker, "remove_owned", index)
        return worker, status

    def _answer(self, worker: _Worker, method: str, *arguments: Any) -> Any:
        with self._lock:
            match method:
                case "configuration":
                    return self._settings, self._reloader.current
                case "cannot_start":
                    [worker.start_error] = arguments
                case "announce":
                    worker.has_served = True
                    log.info("worker %d is serving, as the process %d", worker.index, worker.process.pid)
                    if len(self._serving()) == self._settings.workers and not self._has_announced:
                        self._has_announced = True
                        announce(*arguments)
                case _:
                    return getattr(self._registry, method)(*arguments)
        return None
