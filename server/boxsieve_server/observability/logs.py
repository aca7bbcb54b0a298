"""The log's two formats. In both, a client's text cannot start a line or control a terminal."""

import json
import logging
import os
import re
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from queue import Full, Queue
from typing import Any

_UNPRINTABLE = re.compile(r"[^ -~]")
_MOST_WAITING_LINES = 4096
_FLUSH_SECONDS = 1.0


def fields(**values: Any) -> dict[str, Any]:
    """A record's `extra`: keys of its JSON object, or key=value pairs after its text."""
    return {"fields": values}


def _escape(line: str) -> str:
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0].isprintable() else ascii(found[0])[1:-1], line)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        pairs = (f" {key}={json.dumps(value)}" for key, value in getattr(record, "fields", {}).items())
        lines = [f"{self.formatTime(record)} {record.levelname} {record.getMessage()}{''.join(pairs)}"]
        if record.exc_info:
            lines += self.formatException(record.exc_info).split("\n")
        return "\n  ".join(map(_escape, lines))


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


class _NeverWaiting(logging.Handler):
    """A thread writes the lines. If nobody reads them they are dropped, and the server goes on."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: Queue[str] = Queue(_MOST_WAITING_LINES)
        threading.Thread(target=self._write, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(Full):
            self._lines.put_nowait(self.format(record))

    def flush(self) -> None:
        deadline = time.monotonic() + _FLUSH_SECONDS
        while self._lines.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.005)

    def _write(self) -> None:
        while True:
            line = self._lines.get()
            with suppress(OSError):  # Not through sys.stderr, whose lock a stuck write would keep.
                os.write(sys.stderr.fileno(), f"{line}\n".encode())
            self._lines.task_done()


def start_logging(log_format: str) -> None:
    handler = _NeverWaiting()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
