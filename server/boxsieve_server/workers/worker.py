"""A worker's process. Its arguments are its index and the descriptors of its pipes to the supervisor."""

import os
import shutil
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import uvloop
from prometheus_client import values

from boxsieve import DeviceUnavailable
from boxsieve_server.allocator import keep_freed_memory
from boxsieve_server.counters import SharedCounters
from boxsieve_server.errors import CannotStart
from boxsieve_server.observability.logs import start_logging
from boxsieve_server.observability.statistics import METRICS_FOLDER_VARIABLE
from boxsieve_server.server import Server, Shared
from boxsieve_server.workers.link import Remote, answer_calls


def main(index: int, from_supervisor: int, to_supervisor: int) -> int:
    keep_freed_memory()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    folder = os.environ[METRICS_FOLDER_VARIABLE]
    # Files named by the index, not the process, so that a replacement goes on in those of the one before.
    values.ValueClass = values.MultiProcessValue(lambda: index)  # type: ignore[no-untyped-call]
    supervisor: Any = Remote(Connection(to_supervisor))
    settings, current = supervisor.configuration()
    start_logging(settings.log_format)
    counters = SharedCounters.in_folder(folder, settings.workers, index)
    server = Server(settings, current, Shared(counters, supervisor, supervisor.announce))

    def answer(method: str, *arguments: Any) -> None:
        getattr(server if method == "reload" else server.metrics, method)(*arguments)

    def follow_supervisor() -> None:
        answer_calls(Connection(from_supervisor), answer)
        # A supervisor drains its workers before it ends. So it has been killed, and they go the same way.
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=follow_supervisor, name="supervisor", daemon=True).start()
    try:
        return uvloop.run(server.serve())
    except (CannotStart, DeviceUnavailable) as error:
        supervisor.cannot_start(str(error))
        return 1


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):  # The supervisor has gone.
        sys.exit(main(*map(int, sys.argv[1:])))
