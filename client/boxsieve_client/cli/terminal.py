"""Printing, such that text from files and servers can never act on the terminal."""

import json
import math
import sys
from collections.abc import Mapping
from typing import Any

from boxsieve.engine import checks


def say(text: object) -> None:
    print(checks.printable(text), flush=True)


def note(text: object) -> None:
    print(checks.printable(text), file=sys.stderr, flush=True)


def say_json(document: Any) -> None:
    print(json.dumps(_finite(document)), flush=True)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def describe_devices(devices: Mapping[str, str]) -> str:
    return ", ".join(f"{name} ({description})" for name, description in devices.items())
