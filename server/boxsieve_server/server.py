"""A serving process's life: bind, warm up, serve, and drain on a signal."""

import asyncio
import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import grpc
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection

from boxsieve_protos.rpc import OPEN_INFERENCE_SERVICE, SERVICE
from boxsieve_server.admission.control import Admission
from boxsieve_server.config.devices import choose_backends
from boxsieve_server.config.models import Catalog
from boxsieve_server.config.reloading import Reloadable
from boxsieve_server.config.routing import Router
from boxsieve_server.config.settings import Settings
from boxsieve_server.counters import SharedCounters
from boxsieve_server.listening import bind, transport_options
from boxsieve_server.observability.metrics import Metrics
from boxsieve_server.observability.tracing import tracing_interceptors
from boxsieve_server.regions.opened import Regions
from boxsieve_server.regions.registry import Registry
from boxsieve_server.rpc.authentication import TokenInterceptor
from boxsieve_server.rpc.calls import service_handler
from boxsieve_server.rpc.dispatcher import Dispatcher
from boxsieve_server.rpc.health import Health
from boxsieve_server.rpc.open_inference.reflection import reflection_pool
from boxsieve_server.rpc.open_inference.servicer import InferenceServicer
from boxsieve_server.rpc.reflection import reflection_methods
from boxsieve_server.rpc.reports import Reporter
from boxsieve_server.rpc.v1.servicer import PostprocessServicer

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

_LEAST_FLUSH_SECONDS = 1.0
_HEARTBEAT_SECONDS = 1.0
# The event loop lets go of the GIL dozens of times a frame, and each time a busy thread keeps it this long.
_SWITCH_SECONDS = 0.0005


def announce(address: str, description: str) -> None:
    log.info("listening on %s with %s", address, description)


class Shared(NamedTuple):
    """What a worker shares with the others. The defaults are for a server of one process."""

    counters: SharedCounters
    registry: Registry | None = None
    announce: Callable[[str, str], None] = announce


class Server:
    def __init__(self, settings: Settings, current: Reloadable, shared: Shared) -> None:
        self._settings, self._current, self._shared = settings, current, shared
        self._catalog = Catalog(current.models)
        self._loop: asyncio.AbstractEventLoop | None = None
        self.metrics = None if settings.metrics_port is None else Metrics()
        self._reporter = Reporter(self.metrics, settings.log_requests)
        self._authentication = TokenInterceptor(current.token, self._reporter) if current.token else None

    def reload(self, current: Reloadable) -> None:
        """From any thread. A request is served wholly by the old or wholly by the new."""
        self._current = current
        if self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._apply_reload)

    async def serve(self) -> int:
        """Returns the exit status after SIGTERM, SIGINT or a GPU's fault, once admitted work is answered."""
        settings, counters = self._settings, self._shared.counters
        self._loop = loop = asyncio.get_running_loop()
        self._apply_reload()
        for number in STOP_SIGNALS:
            loop.add_signal_handler(number, _abandon_warm_up)
        sys.setswitchinterval(_SWITCH_SECONDS)
        health_servicer, admission = Health(), Admission(settings, counters)
        server = grpc.aio.server(options=transport_options(settings), interceptors=self._interceptors())
        backends, description = choose_backends(settings.device)
        dispatcher = Dispatcher(admission, backends, self._reporter)
        regions = Regions(settings, [backend.name for backend in backends], counters, self._shared.registry)
        self._add_services(server, dispatcher, regions, health_servicer)

        async def listen() -> str:
            address = bind(server, settings, lambda: self._current.certificates)
            await server.start()
            return address

        # A worker listens only once it is warm, or it would draw connections from those that are serving.
        address = await listen() if settings.workers == 1 else ""
        flush_until = 0.0
        try:
            log.info("warming up %s", " and ".join(backend.name for backend in backends))
            for backend in backends:
                await asyncio.to_thread(backend.warm_up)
            if settings.device == "auto" and len(backends) > 1:
                gpus = [backend.name for backend in backends if backend.name != "cpu"]
                dispatcher.batcher.router = router = await asyncio.to_thread(Router, gpus)
                if self.metrics:
                    self.metrics.record_examples(router.seconds)
            gc.freeze()  # Imports and compilers leave many objects, which each full collection would visit.

            stop, fault = asyncio.Event(), dispatcher.batcher.fault
            fault.add_done_callback(lambda _: stop.set())
            for number in STOP_SIGNALS:
                loop.add_signal_handler(number, stop.set)
            admission.open()
            health_servicer.set_serving(True)
            address = address or await listen()
            self._beat(regions)
            counters.ready[counters.worker_index] = 1
            self._shared.announce(address, description)
            await stop.wait()

            counters.ready[counters.worker_index] = 0
            health_servicer.set_serving(False)
            log.info("shutting down")
            flush_until = time.monotonic() + settings.shutdown_grace_seconds
            await _drain(admission)
            if fault.done():
                log.critical("CUDA cannot be used again in this process: %s", fault.result())
            return int(fault.done())
        finally:
            admission.end_idle_calls()
            health_servicer.end_watches()
            await server.stop(max(flush_until - time.monotonic(), _LEAST_FLUSH_SECONDS))
            dispatcher.batcher.stop()

    def _apply_reload(self) -> None:
        self._catalog.replace(self._current.models)
        if self._authentication and self._current.token:
            self._authentication.replace(self._current.token)

    def _beat(self, regions: Regions) -> None:
        asyncio.get_running_loop().call_later(_HEARTBEAT_SECONDS, self._beat, regions)
        self._shared.counters.beat()
        regions.drop_released()

    def _interceptors(self) -> list[grpc.aio.ServerInterceptor]:
        return [
            *([self._authentication] if self._authentication else []),
            *(tracing_interceptors() if self._settings.tracing else []),
        ]

    def _add_services(
        self, server: grpc.aio.Server, dispatcher: Dispatcher, regions: Regions, health_servicer: Health
    ) -> None:
        open_methods = InferenceServicer(dispatcher, self._catalog, regions).methods()
        names = [SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
        pool = reflection_pool(open_methods, names)
        services = {
            SERVICE: PostprocessServicer(dispatcher, self._catalog, regions).methods(),
            OPEN_INFERENCE_SERVICE: open_methods,
            health.SERVICE_NAME: health_servicer.methods(),
            reflection.SERVICE_NAME: reflection_methods([*names, OPEN_INFERENCE_SERVICE], pool),
        }
        server.add_generic_rpc_handlers(
            [service_handler(*service, dispatcher.admission, self._reporter) for service in services.items()]
        )


def _abandon_warm_up() -> None:
    """Nothing has been admitted, and an orderly exit would wait for the compiler's thread."""
    log.info("shutting down")
    logging.shutdown()
    os._exit(0)


async def _drain(admission: Admission) -> None:
    try:
        await asyncio.wait_for(admission.close(), admission.settings.shutdown_grace_seconds)
    except TimeoutError:
        log.warning("calls still open after --shutdown-grace-seconds will be cut off")
