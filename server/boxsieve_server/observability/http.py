"""Liveness, readiness and metrics over plain HTTP."""

import logging
import socket
import threading
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler

from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import CannotStart
from boxsieve_server.ledger import Ledger

log = logging.getLogger(__name__)


def start_http(settings: Settings, ledger: Ledger, metrics: CollectorRegistry | None) -> None:
    """Until the process ends."""
    if settings.metrics_port is not None:
        port = _serve(settings.host, settings.metrics_port, "--metrics-port", ledger, metrics)
        log.info("metrics on port %d", port)
    if settings.health_port is not None and settings.health_port != (settings.metrics_port or None):
        log.info(
            "health on port %d", _serve(settings.host, settings.health_port, "--health-port", ledger, None)
        )


def _serve(host: str, port: int, flag: str, ledger: Ledger, metrics: CollectorRegistry | None) -> int:
    probes = {"/livez": ledger.is_live, "/readyz": ledger.is_ready}

    class Handler(MetricsHandler):
        registry: Any = metrics
        timeout = 10

        def do_GET(self) -> None:
            probe = probes.get(self.path.partition("?")[0])
            if metrics and not probe:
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
