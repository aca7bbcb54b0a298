"""One numbering for the classes of parts whose models number them differently."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import to_host
from boxsieve.basics.class_names import as_mapping
from boxsieve.results.detections import Detections


def match_by_name(parts: Sequence[Detections]) -> tuple[list[Detections], dict[int, str] | None]:
    """The parts in one numbering, and its names. A class without a name keeps its number.

    A name has its number in the first part that names it, unless an earlier name took that number.
    """
    tables = {id(part.class_names): as_mapping(part.class_names) for part in parts if part.class_names}
    names: dict[int, str] = {}
    numbers: dict[str, int] = {}
    changes: dict[int, dict[int, int]] = {key: {} for key in tables}
    spare = None
    for key, table in tables.items():
        if table.items() <= names.items():
            continue
        added = {}
        for label, name in table.items():
            if name in ("", str(label)) or names.get(label) == name:  # A reply has numbers for no name.
                continue
            number = numbers.get(name, label)
            if name not in numbers and label in names:
                spare = spare or count(_largest_class(parts, [max(each) for each in tables.values()]) + 1)
                number = checks.integer(f"a new number for the class {checks.shown(name)}", next(spare))
            names[number], added[name] = name, number
            if number != label:
                changes[key][label] = number
        numbers |= added  # Only now, so that a model's own classes stay apart even if they share a name.
    renumbered = [_renumbered(part, changes.get(id(part.class_names))) for part in parts]
    return renumbered, names if tables else None


def _largest_class(parts: Sequence[Detections], named: list[int]) -> int:
    return max(named + [int(to_host(part.classes).max(initial=0)) for part in parts])


def _renumbered(part: Detections, changes: dict[int, int] | None) -> Detections:
    if not changes:
        return part
    classes = to_host(part.classes)
    labels, positions = np.unique(classes, return_inverse=True)
    numbers = np.array([changes.get(label, label) for label in labels.tolist()], np.int32)
    return replace(part, classes=numbers[positions].reshape(classes.shape))
