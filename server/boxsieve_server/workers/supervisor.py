"""The process that starts the workers, replaces those that die, and stands for all of them."""

import asyncio
import logging
import mmap
import os
import socket
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from prometheus_client import CollectorRegistry

from boxsieve_server.config.reloading import Reloadable, Reloader
from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import CannotStart
from boxsieve_server.ledger import Ledger
from boxsieve_server.listening import cannot_listen
from boxsieve_server.observability.http import start_http
from boxsieve_server.regions.registry import Registry
from boxsieve_server.server import STOP_SIGNALS, announce
from boxsieve_server.workers.link import BROKEN, Remote, answer_calls
from boxsieve_server.workers.totals import WorkerTotals

log = logging.getLogger(__name__)

_RESTART_PAUSE_SECONDS = 0.2


class _Worker:
    """One process. `orders` calls it."""

    process: asyncio.subprocess.Process

    def __init__(self, orders: Connection) -> None:
        self.orders = Remote(orders)
        self.has_served = False
        self.complaint = ""


class Supervisor:
    def __init__(self, reloader: Reloader) -> None:
        if sys.platform != "linux":
            raise CannotStart("--workers needs Linux, whose kernel shares a port's connections; run replicas")
        self._reloader = reloader
        self._port_holder = _hold_port(reloader.settings)
        self._settings = reloader.settings.model_copy(update={"port": self._port_holder.getsockname()[1]})
        self._ledger_file = os.memfd_create("boxsieve-ledger")
        os.ftruncate(self._ledger_file, Ledger.size_for(self._settings.workers))
        self._ledger = Ledger(mmap.mmap(self._ledger_file, 0))
        self._registry, self._lock = Registry(self._settings.max_regions, self._ledger), threading.Lock()
        self._totals = WorkerTotals()
        self._workers: dict[int, _Worker] = {}
        self._has_announced = self._is_stopping = False

    async def run(self) -> None:
        """Return after SIGTERM or SIGINT, once every worker has drained. Raises `CannotStart`."""
        metrics = CollectorRegistry()
        metrics.register(self._totals)
        start_http(self._settings, self._ledger, metrics)
        self._reloader.watch(self._reload)
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self._stop)
        keepers = [self._keep_filled(place) for place in range(self._settings.workers)]
        for outcome in await asyncio.gather(*keepers, return_exceptions=True):
            if outcome:
                raise outcome

    def _stop(self) -> None:
        self._is_stopping = True
        for worker in self._workers.values():
            with suppress(ProcessLookupError):
                worker.process.terminate()

    def _reload(self, current: Reloadable) -> None:
        for worker in list(self._workers.values()):
            with suppress(*BROKEN):
                worker.orders.reload(current)

    async def _keep_filled(self, place: int) -> None:
        try:
            while not self._is_stopping:
                worker, status = await self._run_worker(place)
                ending = f"worker {place} ended with the status {status}"
                if self._is_stopping:
                    if status and worker.has_served:
                        raise CannotStart(f"{ending} while draining")
                elif not worker.has_served and (status > 0 or not self._has_announced):
                    raise CannotStart(worker.complaint or f"{ending} before it was ready")
                else:
                    log.error("%s, and will be replaced", ending)
                    await asyncio.sleep(_RESTART_PAUSE_SECONDS)
        except Exception:
            self._stop()
            raise

    async def _run_worker(self, place: int) -> tuple[_Worker, int]:
        (orders, questions, regions, statistics), theirs = zip(*(Pipe() for _ in range(4)), strict=True)
        worker, files = _Worker(orders), [self._ledger_file, *(pipe.fileno() for pipe in theirs)]
        command = [sys.executable, "-P", "-m", "boxsieve_server.workers.worker", *map(str, [place, *files])]
        # In a session of its own, a terminal's Ctrl-C reaches it once, and not while it is importing.
        worker.process = await asyncio.create_subprocess_exec(
            *command, pass_fds=files, start_new_session=True
        )
        for pipe in theirs:
            pipe.close()
        self._workers[place] = worker
        if self._is_stopping:
            self._stop()
        answering = [
            answer_calls(
                questions, lambda method, *arguments: self._answer(place, worker, method, *arguments)
            ),
            answer_calls(regions, self._call_registry),
            answer_calls(statistics, lambda _: self._totals.totals()),
        ]
        status = await worker.process.wait()
        del self._workers[place]
        self._ledger.clear(place)
        for thread in answering:
            await asyncio.to_thread(thread.join)
        self._call_registry("remove_owned", place)
        await asyncio.to_thread(self._totals.retire, worker.orders)
        return worker, status

    def _call_registry(self, method: str, *arguments: Any) -> Any:
        with self._lock:
            return getattr(self._registry, method)(*arguments)

    def _answer(self, place: int, worker: _Worker, method: str, *arguments: Any) -> Any:
        match method:
            case "assignment":
                return self._settings, self._reloader.current
            case "give_up":
                [worker.complaint] = arguments
            case "announce":
                worker.has_served = True
                self._totals.add(worker.orders)
                log.info("worker %d is serving, as the process %d", place, worker.process.pid)
                with self._lock:
                    serving = [each for each in list(self._workers.values()) if each.has_served]
                    if len(serving) == self._settings.workers and not self._has_announced:
                        self._has_announced = True
                        announce(*arguments)
        return None


def _hold_port(settings: Settings) -> socket.socket:
    """Bound but not listening. Binding alone shows that no other server has the port, and keeps it ours."""
    try:
        family, kind, *_, address = socket.getaddrinfo(
            settings.host.strip("[]"), settings.port, type=socket.SOCK_STREAM
        )[0]
        holder = socket.socket(family, kind)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(address)
    except OSError:
        raise cannot_listen(settings) from None
    return holder
