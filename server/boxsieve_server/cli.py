"""The `boxsieve-server` command."""

import os
import signal
import sys


def main() -> None:
    # Before the slow imports, since a container's first process never gets a signal that it does not handle.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        _run()
    except KeyboardInterrupt:  # While starting. Later, the server handles the signal itself.
        sys.exit(130)


def _run() -> None:
    import uvloop

    from boxsieve import DeviceUnavailable
    from boxsieve_server.allocator import keep_freed_memory
    from boxsieve_server.config.reloading import Reloader
    from boxsieve_server.counters import SharedCounters
    from boxsieve_server.errors import CannotStart
    from boxsieve_server.observability.http import start_http
    from boxsieve_server.observability.logs import start_logging
    from boxsieve_server.server import Server, Shared
    from boxsieve_server.workers.supervisor import supervise

    keep_freed_memory()
    try:
        reloader = Reloader(sys.argv[1:])
        signal.signal(signal.SIGHUP, reloader.request)
        start_logging(reloader.settings.log_format)
        if reloader.settings.workers > 1:
            return uvloop.run(supervise(reloader))
        counters = SharedCounters()
        server = Server(reloader.settings, reloader.current, Shared(counters))
        start_http(reloader.settings, counters, server.metrics)
        reloader.watch(server.reload)
        if status := uvloop.run(server.serve()):
            sys.exit(status)
    except (CannotStart, DeviceUnavailable) as error:
        sys.exit(f"boxsieve-server: {error}")
