"""The log's two formats. In both, a client's text cannot start a line or control a terminal."""

import json
import logging
import re
from datetime import UTC, datetime
from typing import Any

_UNPRINTABLE = re.compile(r"[^ -~]")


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


def start_logging(log_format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
