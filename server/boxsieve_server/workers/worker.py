"""A worker's process. Its arguments are the descriptors of the ledger and of its pipes to the supervisor."""

import logging
import mmap
import os
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import uvloop

from boxsieve import DeviceUnavailable
from boxsieve_server.allocator import keep_freed_memory
from boxsieve_server.errors import CannotStart, DeviceLost
from boxsieve_server.ledger import Ledger
from boxsieve_server.observability.logs import start_logging
from boxsieve_server.server import Commons, Server
from boxsieve_server.workers.link import Remote, answer_calls
from boxsieve_server.workers.totals import Report


def _connection(descriptor: int) -> Connection:
    return Connection(descriptor)


def main(place: int, ledger_file: int, *pipes: int) -> int:
    keep_freed_memory()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    orders, questions, regions, statistics = (_connection(pipe) for pipe in pipes)
    supervisor = Remote(questions)
    settings, current = supervisor.assignment()
    start_logging(settings.log_format)
    registry: Any = Remote(regions)
    ledger = Ledger(mmap.mmap(ledger_file, 0), place)
    server = Server(
        settings, current, Commons(ledger, registry, Remote(statistics).totals, supervisor.announce)
    )

    def report() -> Report:
        return Report(
            list(server.metrics.registry.collect()) if server.metrics else [], server.statistics.totals()
        )

    methods: dict[str, Any] = {"reload": server.reload, "report": report}
    # A supervisor drains its workers before it ends. So it has been killed, and they go the same way.
    answer_calls(orders, lambda method, *arguments: methods[method](*arguments), lambda: os._exit(1))
    try:
        uvloop.run(server.serve())
    except DeviceLost as error:
        logging.critical("%s", error)
        return 1
    except (CannotStart, DeviceUnavailable) as error:
        supervisor.give_up(str(error))
        return 1
    return 0


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):  # The supervisor has gone.
        sys.exit(main(*map(int, sys.argv[1:])))
