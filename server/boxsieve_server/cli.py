"""The `boxsieve-server` command."""

import logging
import sys

import uvloop

from boxsieve import DeviceUnavailable
from boxsieve_server.allocator import keep_freed_memory
from boxsieve_server.config.settings import load_settings
from boxsieve_server.errors import CannotStart, DeviceLost
from boxsieve_server.observability.logs import start_logging
from boxsieve_server.server import serve


def main() -> None:
    keep_freed_memory()
    try:
        settings, models = load_settings(sys.argv[1:])
        start_logging(settings.log_format)
        uvloop.run(serve(settings, models))
    except DeviceLost as error:
        logging.critical("%s", error)
        sys.exit(1)
    except (CannotStart, DeviceUnavailable) as error:
        sys.exit(f"boxsieve-server: {error}")
    except KeyboardInterrupt:  # While starting. Later, the server handles the signal itself.
        sys.exit(130)
