"""Names for classes: a caller's list or mapping, or one that boxsieve knows."""

from collections.abc import Mapping, Sequence
from typing import Any

from boxsieve.basics import checks

ClassNames = Sequence[str] | Mapping[int, str]

_COCO = """person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant,
stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, backpack,
umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove,
skateboard, surfboard, tennis racket, bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple,
sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed,
dining table, toilet, tv, laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink,
refrigerator, book, clock, vase, scissors, teddy bear, hair drier, toothbrush"""
_UNUSED_COCO_IDS = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}

_COCO_NAMES = tuple(name.strip() for name in _COCO.split(","))
KNOWN_NAMES: dict[str, ClassNames] = {
    "coco": _COCO_NAMES,
    "coco91": checks.HashableDict(
        zip(sorted(set(range(1, 91)) - _UNUSED_COCO_IDS), _COCO_NAMES, strict=True)
    ),
}


def checked_class_names(name: str, value: Any) -> ClassNames:
    if isinstance(value, str) and value in KNOWN_NAMES:
        return KNOWN_NAMES[value]
    if not (isinstance(value, Mapping) or checks.is_sequence(value)) or not len(value):
        raise checks.refuse(name, "a list of names, a mapping from class to name, coco or coco91", value)
    if not isinstance(value, Mapping):
        return checks.each(name, value, _text)
    return checks.HashableDict(
        {_label(name, key): _text(f"{name}[{key!r}]", text) for key, text in value.items()}
    )


def _label(name: str, key: Any) -> int:
    is_written = isinstance(key, str) and key.isdecimal() and len(key) < 11  # As JSON and TOML write keys.
    return checks.integer(f"a key of {name}", int(key) if is_written else key)


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise checks.refuse(name, "text", value)
    return str(value)


def as_mapping(names: ClassNames) -> Mapping[int, str]:
    return names if isinstance(names, Mapping) else dict(enumerate(names))


def names_of(names: ClassNames | None, classes: Sequence[int]) -> list[str]:
    """A class without a name goes by its number."""
    known = as_mapping(names or ())
    return [known.get(label) or str(label) for label in classes]
