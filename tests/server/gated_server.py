"""The server, with post-processing held up until its standard input closes.

It logs "holding" as each batch reaches the library, and "ran N rows" for each request that then runs.
"""

import logging
import sys
import threading

from boxsieve_server import cli
from boxsieve_server.scheduling import computations, runner

gate = threading.Event()
run_together = runner.run_together


def gated(requests, backend):
    logging.info("holding")
    gate.wait()
    for request in requests:
        logging.info("ran %d rows", request.plan.row_count)
    return run_together(requests, backend)


def open_gate_at_end_of_input():
    sys.stdin.read()
    gate.set()


if __name__ == "__main__":
    runner.run_together = gated
    computations.Postprocessing.is_slight = lambda _: False
    threading.Thread(target=open_gate_at_end_of_input, daemon=True).start()
    cli.main()
