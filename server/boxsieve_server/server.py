"""The server's life: bind, warm up, serve, and drain on a signal."""

import asyncio
import gc
import logging
import os
import signal
import time
from collections.abc import Mapping
from itertools import starmap

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from boxsieve_protos.rpc import OPEN_INFERENCE_SERVICE, SERVICE
from boxsieve_server.config.devices import choose_backends
from boxsieve_server.config.models import Catalog, Model
from boxsieve_server.config.security import load_token, tls_credentials
from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import CannotStart, DeviceLost
from boxsieve_server.observability.metrics import Metrics
from boxsieve_server.observability.tracing import tracing_interceptors
from boxsieve_server.regions import Regions
from boxsieve_server.rpc.authentication import TokenInterceptor
from boxsieve_server.rpc.dispatcher import Dispatcher
from boxsieve_server.rpc.health import Health
from boxsieve_server.rpc.open_inference import servicer as open_inference
from boxsieve_server.rpc.open_inference.reflection import reflection_pool
from boxsieve_server.rpc.reports import Reporter
from boxsieve_server.rpc.v1.servicer import PostprocessServicer

log = logging.getLogger(__name__)

_LEAST_FLUSH_SECONDS = 1.0
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def _transport_options(settings: Settings) -> list[tuple[str, int]]:
    age = settings.connection_age_seconds
    return [
        # A client looks its servers up again only when a connection ends. Open calls run on to their end.
        *([("grpc.max_connection_age_ms", round(age * 1000))] if age else []),
        ("grpc.max_receive_message_length", int(settings.max_message_bytes)),
        ("grpc.so_reuseport", 0),  # Otherwise a second server takes the same port without a word.
        # Left to grow, the window buffers whole bodies of waiting calls.
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.lookahead_bytes", int(settings.window_bytes)),
        ("grpc.http2.max_frame_size", 4 * 2**20),
        # A client that has vanished without a word gives back its streams and regions within 80 s.
        ("grpc.keepalive_time_ms", 60_000),
        ("grpc.keepalive_timeout_ms", 20_000),
        ("grpc.http2.ping_timeout_ms", 20_000),
        ("grpc.http2.max_pings_without_data", 0),
        # By default a client that pings an idle stream more often than every 5 minutes is cut off.
        ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
        ("grpc.keepalive_permit_without_calls", 1),
    ]


def _bind(server: grpc.aio.Server, settings: Settings) -> str:
    is_bare_ipv6 = ":" in settings.host and not settings.host.startswith("[")
    host = f"[{settings.host}]" if is_bare_ipv6 else settings.host
    address, credentials = f"{host}:{settings.port}", tls_credentials(settings)
    try:
        port = (
            server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
        )
        return f"{host}:{port}"
    except RuntimeError:
        raise CannotStart(
            f"cannot listen on {host}:{settings.port}: the port is in use, or the host is not an address "
            "of this machine; change --port or --host"
        ) from None


def _abandon_warm_up() -> None:
    """Nothing has been admitted, and an orderly exit would wait for the compiler's thread."""
    log.info("shutting down")
    logging.shutdown()
    os._exit(0)


async def _drain(dispatcher: Dispatcher) -> None:
    try:
        await asyncio.wait_for(dispatcher.admission.close(), dispatcher.settings.shutdown_grace_seconds)
    except TimeoutError:
        log.warning("calls still open after --shutdown-grace-seconds will be cut off")


def _add_services(
    server: grpc.aio.Server, dispatcher: Dispatcher, catalog: Catalog, health_servicer: Health
) -> None:
    regions = Regions(dispatcher.settings, [backend.name for backend in dispatcher.backends])
    health_pb2_grpc.add_HealthServicer_to_server(health_servicer, server)
    open_handlers = open_inference.InferenceServicer(dispatcher, catalog, regions).handlers()
    services = {
        SERVICE: PostprocessServicer(dispatcher, catalog, regions).handlers(),
        OPEN_INFERENCE_SERVICE: open_handlers,
    }
    server.add_generic_rpc_handlers([*starmap(grpc.method_handlers_generic_handler, services.items())])
    names = [SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(
        [*names, OPEN_INFERENCE_SERVICE], server, reflection_pool(open_handlers, names)
    )


def _interceptors(settings: Settings, reporter: Reporter) -> list[grpc.aio.ServerInterceptor]:
    token = load_token(settings)
    return [
        *([TokenInterceptor(token, reporter)] if token else []),
        *(tracing_interceptors() if settings.tracing else []),
    ]


def _start_metrics(settings: Settings) -> Metrics | None:
    if settings.metrics_port is None:
        return None
    metrics = Metrics()
    log.info("metrics on port %d", metrics.serve(settings.host, settings.metrics_port))
    return metrics


async def serve(settings: Settings, models: Mapping[str, Model]) -> None:
    """Return after SIGTERM or SIGINT, once what was admitted is answered. Raises `DeviceLost`."""
    reporter = Reporter(_start_metrics(settings), settings.log_requests)
    server = grpc.aio.server(
        options=_transport_options(settings), interceptors=_interceptors(settings, reporter)
    )
    address = _bind(server, settings)
    backends, description = choose_backends(settings.device)
    dispatcher = Dispatcher(settings, backends, reporter)
    health_servicer = Health()
    await health_servicer.set_serving(False)
    _add_services(server, dispatcher, Catalog(models), health_servicer)
    await server.start()
    flush_until = 0.0
    try:
        loop, stop, fault = asyncio.get_running_loop(), asyncio.Event(), dispatcher.batcher.fault
        for number in _STOP_SIGNALS:
            loop.add_signal_handler(number, _abandon_warm_up)
        log.info("warming up %s", " and ".join(backend.name for backend in backends))
        for backend in backends:
            await asyncio.to_thread(backend.warm_up)
        gc.freeze()  # The compilers leave many objects, which each full collection would visit.

        fault.add_done_callback(lambda _: stop.set())
        for number in _STOP_SIGNALS:
            loop.add_signal_handler(number, stop.set)
        dispatcher.admission.open()
        await health_servicer.set_serving(True)
        log.info("listening on %s with %s", address, description)
        await stop.wait()

        await health_servicer.set_serving(False)
        log.info("shutting down")
        flush_until = time.monotonic() + settings.shutdown_grace_seconds
        await _drain(dispatcher)
        if fault.done():
            raise DeviceLost(f"CUDA cannot be used again in this process: {fault.result()}")
    finally:
        dispatcher.admission.drained.set()
        health_servicer.end_watches()
        await server.stop(max(flush_until - time.monotonic(), _LEAST_FLUSH_SECONDS))
        dispatcher.batcher.stop()
