"""Names for classes: a caller's list or mapping, or one that boxsieve knows."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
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
_COCO_NAMES = tuple(name.strip() for name in _COCO.split(","))
_OTHER_SPELLINGS = {
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "sofa": "couch",
    "tvmonitor": "tv",
    "hairdryer": "hairdrier",
}

COCO_IDS = tuple(sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}))
KNOWN_NAMES: dict[str, ClassNames] = {
    "coco": _COCO_NAMES,
    "coco91": checks.HashableDict(zip(COCO_IDS, _COCO_NAMES, strict=True)),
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
    if isinstance(names, Mapping):
        return [names.get(label) or str(label) for label in classes]
    listed = names or ()
    return [(0 <= label < len(listed) and listed[label]) or str(label) for label in classes]


def known_as(names: ClassNames) -> str:
    """Their key in `KNOWN_NAMES`, or ""."""
    return next((key for key, known in _KNOWN_FORMS if known == names), "")


def coco_id(name: str) -> int | None:
    """The data set's own id for one of its classes, in any of the usual spellings."""
    letters = _letters(name)
    return _ID_BY_LETTERS.get(_OTHER_SPELLINGS.get(letters, letters))


def are_coco_names(names: ClassNames) -> bool:
    """Whether they are COCO's 80, in any order."""
    return len(names) == len(_COCO_NAMES) and _are_coco_names(tuple(as_mapping(names).values()))


@lru_cache(maxsize=16)
def _are_coco_names(names: tuple[str, ...]) -> bool:
    return set(map(coco_id, names)) == set(COCO_IDS)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


_KNOWN_FORMS = (*KNOWN_NAMES.items(), ("coco", as_mapping(_COCO_NAMES)))
_ID_BY_LETTERS = dict(zip(map(_letters, _COCO_NAMES), COCO_IDS, strict=True))
