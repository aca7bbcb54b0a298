"""Checks of scalar arguments, which return plain and hashable values, and the wording of messages."""

import math
import numbers
import reprlib
from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

import numpy as np

from boxsieve.basics.errors import InvalidInput

INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1

T = TypeVar("T")


class HashableDict(dict[Any, T]):
    """For a checked mapping, so that a `Head` that holds one can key a cache."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def shown(value: object) -> str:
    """A caller's value for a message: escaped, and cut short if it is long."""
    return reprlib.repr(value)


def printable(text: object) -> str:
    """With whatever could steer a terminal, or start a line, written as an escape."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def refuse(name: str, rule: str, value: object, cure: str = "") -> InvalidInput:
    return InvalidInput(f"must be {rule}, got {shown(value)}", field=name, cure=cure)


def plain(value: Any) -> Any:
    """The Python value of a NumPy scalar or of any library's array of rank 0."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def integer(name: str, value: Any, low: int = 0, high: int = INT32_MAX, cure: str = "") -> int:
    bare = plain(value)
    if isinstance(bare, bool) or not isinstance(bare, int) or not low <= bare <= high:
        raise refuse(name, f"an integer from {low} to {high}", value, cure)
    return int(bare)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if type(value) is float and low <= value <= high:
        return value
    bare = plain(value)
    if isinstance(bare, bool) or not isinstance(bare, numbers.Real):
        raise refuse(name, "a number", value)
    if not low <= bare <= high:  # type: ignore[operator]
        raise refuse(name, f"a number from {low:g} to {high:g}", value)
    try:
        return float(bare)
    except OverflowError:
        raise refuse(name, "a number that a float can hold", value) from None


def positive(name: str, value: Any) -> float:
    """A number that is still positive and finite as a float32."""
    return number(name, value, 1e-30, 1e30)


def flag(name: str, value: Any) -> bool:
    bare = plain(value)
    if not isinstance(bare, int) or bare not in (0, 1):
        raise refuse(name, "True or False", value)
    return bool(bare)


def choice(name: str, value: Any, valid: Collection[str]) -> str:
    if not isinstance(value, str) or value not in valid:
        near = get_close_matches(value[:64].lower(), valid, n=1) if isinstance(value, str) else []
        raise refuse(name, f"one of {', '.join(valid)}", value, f"did you mean {near[0]}?" if near else "")
    return str(value)


def is_sequence(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    is_text_or_mapping = isinstance(value, str | bytes | Mapping)
    return isinstance(value, Collection) and not is_text_or_mapping and getattr(value, "ndim", 1) > 0


def each(name: str, values: Any, check: Callable[[str, Any], T]) -> tuple[T, ...]:
    if not is_sequence(values):
        raise refuse(name, "a list", values)
    return tuple(check(f"{name}[{position}]", value) for position, value in enumerate(values))


def size(name: str, value: Any) -> tuple[int, int]:
    """A height and a width in pixels."""
    if not is_sequence(value) or len(value) != 2:
        raise refuse(name, "a pair (height, width)", value)
    height, width = each(name, value, _side)
    return height, width


def _side(name: str, value: Any) -> int:
    bare = plain(value)
    return integer(name, int(bare) if isinstance(bare, float) and bare.is_integer() else bare, 1, 2**24)
