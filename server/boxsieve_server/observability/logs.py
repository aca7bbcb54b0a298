"""The log's two formats. In both, a client's text cannot start a line or control a terminal."""

import json
import logging
import os
import sys
from contextlib import suppress
from datetime import UTC, datetime
from logging.handlers import QueueHandler, QueueListener
from queue import Full, Queue
from typing import Any

from boxsieve.engine import checks

_MOST_WAITING_LINES = 4096
_FLUSH_SECONDS = 1.0


def fields(**values: Any) -> dict[str, Any]:
    """A record's `extra`: keys of its JSON object, or key=value pairs after its text."""
    return {"fields": values}


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        pairs = (f" {key}={json.dumps(value)}" for key, value in getattr(record, "fields", {}).items())
        lines = [f"{self.formatTime(record)} {record.levelname} {record.getMessage()}{''.join(pairs)}"]
        if record.exc_info:
            lines += self.formatException(record.exc_info).split("\n")
        return "\n  ".join(map(checks.printable, lines))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class _DroppingHandler(QueueHandler):
    """If nobody reads the log, its lines are dropped and the server goes on."""

    queue: Queue[logging.LogRecord]

    def enqueue(self, record: logging.LogRecord) -> None:
        with suppress(Full):
            self.queue.put_nowait(record)

    def flush(self) -> None:
        with self.queue.all_tasks_done:
            self.queue.all_tasks_done.wait_for(lambda: not self.queue.unfinished_tasks, _FLUSH_SECONDS)


class _Writer(QueueListener):
    def handle(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # Not through a StreamHandler, whose lock a stuck write would keep at exit.
            os.write(sys.stderr.fileno(), f"{record.msg}\n".encode())


def start_logging(log_format: str) -> None:
    handler = _DroppingHandler(Queue(_MOST_WAITING_LINES))
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    _Writer(handler.queue).start()
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
