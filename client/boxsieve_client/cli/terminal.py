"""Printing, such that text from files and servers can never act on the terminal."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: object) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))


def say(text: object) -> None:
    print(printable(text), flush=True)


def note(text: object) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def say_json(document: Any) -> None:
    print(json.dumps(_finite(document)), flush=True)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[int] = ()) -> None:
    """Columns are aligned right, but for those in `left`. No figure is cut to fit the terminal."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = (cell + gaps[at] if at in left else gaps[at] + cell for at, cell in enumerate(line))
        print("  ".join(cells).rstrip())


def describe_devices(devices: Mapping[str, str]) -> str:
    return ", ".join(f"{name} ({description})" for name, description in devices.items())
