"""The `boxsieve-server` command."""

import logging
import sys

import uvloop

from boxsieve import DeviceUnavailable
from boxsieve_server.allocator import keep_freed_memory
from boxsieve_server.errors import CannotStart
from boxsieve_server.server import serve
from boxsieve_server.settings import load_settings


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    keep_freed_memory()
    try:
        uvloop.run(serve(*load_settings(sys.argv[1:])))
    except (CannotStart, DeviceUnavailable) as error:
        sys.exit(f"boxsieve-server: {error}")
    except KeyboardInterrupt:  # During warm-up. Later, the server handles the signal itself.
        sys.exit(130)
