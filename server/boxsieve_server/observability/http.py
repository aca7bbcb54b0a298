"""Liveness, readiness and metrics over plain HTTP."""

import logging
import socket
import threading
from socketserver import ThreadingTCPServer
from typing import Any, Protocol

from prometheus_client import CollectorRegistry, MetricsHandler

from boxsieve_server.config.settings import Settings
from boxsieve_server.counters import SharedCounters
from boxsieve_server.errors import CannotStart

log = logging.getLogger(__name__)


class MetricsSource(Protocol):
    registry: CollectorRegistry

    def update_gauges(self) -> None: ...


def start_http(settings: Settings, counters: SharedCounters, metrics: MetricsSource | None) -> None:
    """Until the process ends."""
    if settings.metrics_port is not None:
        port = _serve(settings.host, settings.metrics_port, "--metrics-port", counters, metrics)
        log.info("metrics on port %d", port)
    if settings.health_port is not None and settings.health_port != (settings.metrics_port or None):
        log.info(
            "health on port %d", _serve(settings.host, settings.health_port, "--health-port", counters, None)
        )


def _serve(host: str, port: int, flag: str, counters: SharedCounters, metrics: MetricsSource | None) -> int:
    probes = {"/livez": counters.is_live, "/readyz": counters.is_ready}

    class Handler(MetricsHandler):
        registry: Any = metrics and metrics.registry
        timeout = 10

        def do_GET(self) -> None:
            probe = probes.get(self.path.partition("?")[0])
            if metrics and not probe:
                metrics.update_gauges()
                return super().do_GET()
            self.send_response(404 if not probe else 200 if probe() else 503)
            return self.end_headers()

    class Server(ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True
        block_on_close = False

        def handle_error(self, *_: Any) -> None:
            log.debug("an HTTP request failed", exc_info=True)

    try:
        Server.address_family, *_, address = socket.getaddrinfo(
            host.strip("[]"), port, type=socket.SOCK_STREAM
        )[0]
        server = Server(address, Handler)  # type: ignore[arg-type]
    except OSError as error:
        raise CannotStart(f"{flag}: cannot listen on {host}:{port}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
    return server.server_address[1]
