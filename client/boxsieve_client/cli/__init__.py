"""The `boxsieve` command."""

import io
import sys
from typing import NoReturn

import typer

from boxsieve import DeviceUnavailable, InvalidInput
from boxsieve_client import ServiceError
from boxsieve_client.cli.detect import detect
from boxsieve_client.cli.detector import describe_error
from boxsieve_client.cli.export import export
from boxsieve_client.cli.flags import with_flag_groups
from boxsieve_client.cli.load import load
from boxsieve_client.cli.run import run
from boxsieve_client.cli.status import health, info
from boxsieve_client.cli.terminal import note
from boxsieve_client.load.workers import WorkerDied

__all__ = ["main"]

_FAILED, _BAD_INPUT = 1, 2


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the locale lacks is shown as an escape.
        sys.stdout.reconfigure(errors="backslashreplace")
    app = typer.Typer(
        help="Turn an object detector's raw output into boxes, in this process or on a boxsieve server.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    for command in (detect, run, export, load, health, info):
        app.command()(with_flag_groups(command))
    try:
        app(arguments, prog_name="boxsieve")
    except (InvalidInput, OSError) as error:
        _fail(describe_error(error), _BAD_INPUT)
    except MemoryError as error:
        _fail(f"out of memory: {error}", _FAILED)
    except (ServiceError, DeviceUnavailable, WorkerDied) as error:
        _fail(error, _FAILED)


def _fail(message: object, status: int) -> NoReturn:
    note(f"boxsieve: {message}")
    sys.exit(status)
