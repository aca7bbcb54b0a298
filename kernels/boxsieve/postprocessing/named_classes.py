"""Turns the classes that options mention, by name or by number, into a head's own numbers."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from boxsieve.basics import checks
from boxsieve.basics.class_names import ClassNames, as_mapping
from boxsieve.basics.errors import InvalidInput

_REST = "default"
_MAX_LISTED_CLASS = 2**20  # A threshold for a class takes a table that is as long as its number.


class NamedClasses:
    """A head's classes. `count` is None where its rows may hold any number."""

    def __init__(self, names: ClassNames | None, count: int | None) -> None:
        self._count = count
        self._numbers: dict[str, list[int]] = {}
        for number, name in as_mapping(names or ()).items():
            self._numbers.setdefault(name, []).append(number)

    def numbers(self, classes: Collection[int | str]) -> list[int]:
        """Ascending."""
        return sorted({number for each in classes for number in self._find("classes", each)})

    def thresholds(self, field: str, given: Mapping[Any, float], default: float) -> list[float]:
        """One for each class up to the last that is mentioned, and then one for all the rest."""
        chosen: dict[int, float] = {}
        for key, value in given.items():
            for number in () if key == _REST else self._find(field, key):
                checks.integer(f"a key of {field}", number, 0, _MAX_LISTED_CLASS)
                if chosen.setdefault(number, value) != value:
                    raise InvalidInput(f"has two values for class {number}", field=field, cure="keep one")
        table = [given.get(_REST, default)] * (max(chosen, default=-1) + 2)
        for number, value in chosen.items():
            table[number] = value
        return table

    def _find(self, field: str, key: int | str) -> list[int]:
        if isinstance(key, str):
            if key in self._numbers:
                return self._numbers[key]
            if not (key.isdecimal() and len(key) < 10):  # TOML and JSON write a number's key as text.
                raise self._unknown(field, key)
        if self._count is not None and int(key) >= self._count:
            raise checks.refuse(field, f"among the head's {self._count} classes, from 0", key)
        return [int(key)]

    def _unknown(self, field: str, name: str) -> InvalidInput:
        problem = f"names the class {checks.shown(name)}, "
        if not self._numbers:
            cure = "set $class_names, or give the class's number"
            return InvalidInput(problem + "but the head has no names", field=field, cure=cure)
        known = {each.lower(): each for each in (*self._numbers, *[_REST] * (field != "classes"))}
        (nearest,) = get_close_matches(name[:64].lower(), known, n=1, cutoff=0)
        problem += f"which the head does not have; did you mean {checks.shown(known[nearest])}?"
        return InvalidInput(problem, field=field)
