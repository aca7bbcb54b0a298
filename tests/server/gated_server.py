"""The server, with post-processing held up until its standard input closes.

It logs "holding" as each batch reaches the library, and "ran N rows" for each request that then runs.
"""

import logging
import sys
import threading

from boxsieve import engine
from boxsieve_server import cli
from boxsieve_server.scheduling import computations

gate = threading.Event()
run = engine.run


def gated(requests, backend, control):
    logging.info("holding")
    gate.wait()
    for request in requests:
        logging.info("ran %d rows", request.cost.row_count)
    return run(requests, backend, control)


def open_gate_at_end_of_input():
    sys.stdin.read()
    gate.set()


if __name__ == "__main__":
    engine.run = gated
    computations.Postprocessing.inline_call = lambda _: None
    threading.Thread(target=open_gate_at_end_of_input, daemon=True).start()
    cli.main()
