"""The `boxsieve-server` command."""

import logging
import signal
import sys

import uvloop

from boxsieve import DeviceUnavailable
from boxsieve_server.allocator import keep_freed_memory
from boxsieve_server.config.reloading import Reloader
from boxsieve_server.errors import CannotStart, DeviceLost
from boxsieve_server.ledger import Ledger
from boxsieve_server.observability.http import start_http
from boxsieve_server.observability.logs import start_logging
from boxsieve_server.server import Commons, Server
from boxsieve_server.workers.supervisor import Supervisor


def main() -> None:
    keep_freed_memory()
    try:
        reloader = Reloader(sys.argv[1:])
        signal.signal(signal.SIGHUP, reloader.request)
        start_logging(reloader.settings.log_format)
        if reloader.settings.workers == 1:
            _serve_alone(reloader)
        else:
            uvloop.run(Supervisor(reloader).run())
    except DeviceLost as error:
        logging.critical("%s", error)
        sys.exit(1)
    except (CannotStart, DeviceUnavailable) as error:
        sys.exit(f"boxsieve-server: {error}")
    except KeyboardInterrupt:  # While starting. Later, the server handles the signal itself.
        sys.exit(130)


def _serve_alone(reloader: Reloader) -> None:
    ledger = Ledger()
    server = Server(reloader.settings, reloader.current, Commons(ledger))
    start_http(reloader.settings, ledger, server.metrics.registry if server.metrics else None)
    reloader.watch(server.reload)
    uvloop.run(server.serve())
