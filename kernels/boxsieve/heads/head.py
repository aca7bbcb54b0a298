"""`Head`: what is true of a model's output."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar

from boxsieve import checks
from boxsieve.errors import InvalidInput

YOLO_LAYOUTS = ("yolov8", "yolov5", "yolox")
LAYOUTS = (*YOLO_LAYOUTS, "boxes_scores", "detr", "rows")
BOX_FORMATS = ("xyxy", "cxcywh", "xywh", "cxcywhr")
ACTIVATIONS = ("none", "sigmoid", "softmax")
RESIZES = ("letterbox", "top_left", "stretch")
MAX_STRIDES = 8

T = TypeVar("T")


class PerInput(dict[str, T]):
    """One value per input name, hashable so that a `Head` can key a cache."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


@dataclass(frozen=True)
class Head:
    """How to read a detector's output. A field left as None takes the layout's own value.

    Attributes:
        layout: "yolov8", "yolov5", "yolox", "boxes_scores", "detr" or "rows".
        class_count: The number of classes. In a YOLO layout the channels after them are extras,
            and without it the tensor must hold exactly 80 classes.
        keypoint_count: The first extras are this many (x, y, visibility) triples.
        box_format: "xyxy", "cxcywh", "xywh" or "cxcywhr" (rotated, in radians).
        activation: "none", "sigmoid" or "softmax", applied to the scores.
        background_class: A class that is never a detection.
        variances: For anchor deltas: (centre, size), or one for each of x, y, w, h. Unset, all are 1.
        strides: The cell size of each of a yolox head's grids. Unset, (8, 16, 32).
        scale, zero_point: An int8 or uint8 value q means (q - zero_point) * scale. One value, or a
            mapping from input name to value.
        input_size: The network's input as (height, width).
        normalized: Coordinates are fractions of the input.
        resize: How a photo became the input: "letterbox", "top_left" or "stretch". Unset, it is
            "letterbox", or "stretch" for a detr head without `input_size`.
        coord_start, score_index, id_index: The columns of a rows head. An `id_index` of -1 means one class.
    """

    layout: str
    _: KW_ONLY
    class_count: int | None = None
    keypoint_count: int = 0
    box_format: str | None = None
    activation: str | None = None
    background_class: int | None = None
    variances: Sequence[float] | None = None
    strides: Sequence[int] | None = None
    scale: float | Mapping[str, float] | None = None
    zero_point: int | Mapping[str, int] | None = None
    input_size: tuple[int, int] | None = None
    normalized: bool | None = None
    resize: str | None = None
    coord_start: int = 0
    score_index: int = 4
    id_index: int = 5

    def __post_init__(self) -> None:
        _check_layout(self.layout)
        checked = vars(self)
        for name, check in _OPTIONAL_CHECKS.items():
            if checked[name] is not None:
                checked[name] = check(name, checked[name])
        for name in ("keypoint_count", "coord_start", "score_index"):
            checked[name] = checks.integer(name, checked[name])
        checked["id_index"] = checks.integer("id_index", self.id_index, -1)
        self._check_fields_fit_layout()

    def _check_fields_fit_layout(self) -> None:
        for name, (unset, layouts) in _ONLY_FOR.items():
            if getattr(self, name) != unset and self.layout not in layouts:
                raise InvalidInput(
                    f"{name} applies only to the layout {' or '.join(layouts)}, got it with {self.layout}; "
                    "leave it unset"
                )
        if self.layout == "yolox":
            if self.input_size is None:
                raise InvalidInput(
                    "a yolox head needs input_size=(height, width) to rebuild its grids, and for photo "
                    'coordinates resize="top_left", which is how YOLOX pads'
                )
            if self.normalized or self.box_format not in (None, "cxcywh"):
                raise InvalidInput(
                    "a yolox head holds grid offsets, so normalized and box_format do not apply; "
                    "for an export that decodes its own boxes, use the layout yolov5"
                )
        if self.layout == "rows" and self.activation == "softmax":
            raise InvalidInput("activation softmax needs a score per class, but a rows head has one score")
        if self.zero_point is not None and self.scale is None:
            raise InvalidInput("zero_point was given without scale; pass both")


# The nearest spelling misleads for these: "yolo11" is closest to yolox.
_FAMILIES = {
    r"yolo.?v?(26|10)": "use rows for an end-to-end export, and yolov8 for a raw one",
    r"yolo.?v?(9|11|12)|yolo.?v?8.|pose|seg|obb|oriented": "this family uses the layout yolov8",
    r"yolo.?v?7|yolo.?v?5.": "this family uses the layout yolov5",
    r"yolo.?x.": "this family uses the layout yolox",
    r".*ssd|efficient.?nms": "this family uses the layout boxes_scores",
}


def _check_layout(layout: object) -> None:
    if isinstance(layout, str) and layout not in LAYOUTS:
        for family, cure in _FAMILIES.items():
            if re.match(family, layout[:64], re.IGNORECASE):
                raise checks.refuse("layout", f"one of {', '.join(LAYOUTS)}", layout, cure)
    checks.choice("layout", layout, LAYOUTS)


def _per_input(name: str, value: Any, check: Callable[[str, Any], T]) -> T | PerInput[T]:
    if not isinstance(value, Mapping):
        return check(name, value)
    return PerInput({key: check(f"{name}[{key!r}]", item) for key, item in value.items()})


def _variances(name: str, value: Any) -> tuple[float, ...]:
    variances = checks.each(name, value, checks.positive)
    if len(variances) not in (2, 4):
        raise checks.refuse(name, "two numbers (centre, size) or four (x, y, w, h)", value)
    return variances


def _strides(name: str, value: Any) -> tuple[int, ...]:
    strides = checks.each(name, value, partial(checks.integer, low=1, high=2**24))
    if not 1 <= len(strides) <= MAX_STRIDES:
        raise checks.refuse(name, f"1 to {MAX_STRIDES} cell sizes, such as (8, 16, 32)", value)
    return strides


_OPTIONAL_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "class_count": partial(checks.integer, low=1),
    "box_format": partial(checks.choice, valid=BOX_FORMATS),
    "activation": partial(checks.choice, valid=ACTIVATIONS),
    "background_class": checks.integer,
    "variances": _variances,
    "strides": _strides,
    "scale": partial(_per_input, check=checks.positive),
    "zero_point": partial(_per_input, check=partial(checks.integer, low=-128, high=255)),
    "input_size": checks.size,
    "normalized": checks.flag,
    "resize": partial(checks.choice, valid=RESIZES),
}

# A field that a layout would ignore is refused, since the caller expected it to do something.
_ONLY_FOR: dict[str, tuple[object, tuple[str, ...]]] = {
    "keypoint_count": (0, ("yolov8", "yolov5", "rows")),
    "variances": (None, ("boxes_scores",)),
    "strides": (None, ("yolox",)),
    "coord_start": (0, ("rows",)),
    "score_index": (4, ("rows",)),
    "id_index": (5, ("rows",)),
}

_default_head = lru_cache(maxsize=len(LAYOUTS))(Head)


def as_head(head: Head | str) -> Head:
    if isinstance(head, Head):
        return head
    if isinstance(head, str):
        return _default_head(head)
    raise checks.refuse("head", f"a boxsieve.Head or one of {', '.join(LAYOUTS)}", head)
