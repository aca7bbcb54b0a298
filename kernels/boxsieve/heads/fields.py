"""The fields of a `Head`, each checked on its own. `Head` documents them."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self, TypeVar

from boxsieve.basics import checks
from boxsieve.basics.class_names import ClassNames, checked_class_names
from boxsieve.basics.errors import InvalidInput
from boxsieve.planning.job import MAX_STRIDES

BOX_FORMATS = ("xyxy", "cxcywh", "xywh", "cxcywhr", "yxyx")
ACTIVATIONS = ("none", "sigmoid", "softmax")
RESIZES = ("letterbox", "top_left", "stretch", "unknown")

T = TypeVar("T")


@dataclass(frozen=True)
class HeadFields:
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
    angle_index: int | None = None
    keypoint_dims: int = 3
    keypoints_normalized: bool | None = None
    extras_first: bool = False
    channels_last: bool = False
    mask_count: int = 0
    bin_count: int | None = None
    anchor_sizes: Sequence[Sequence[Any]] | None = None
    class_names: ClassNames | None = None
    extra_count: int = 0
    cell_offset: float | None = None
    coding: str | None = None
    unit: str | None = None
    anchors_per_cell: int | Sequence[int] | None = None
    score_rule: str | None = None
    keypoint_origin: str | None = None

    def __post_init__(self) -> None:
        checked = vars(self)
        for name, check in _CHECKS.items():
            if checked[name] is not None or getattr(HeadFields, name) is not None:
                checked[name] = check(name, checked[name])
        if self.zero_point is not None and self.scale is None:
            raise InvalidInput("was given without a scale", field="zero_point", cure="set $scale too")

    def with_fields(self, **fields: Any) -> Self:
        """A copy with values of boxsieve's own, which are not checked."""
        changed = copy(self)
        vars(changed).update(fields)
        return changed


def is_rotated(head: HeadFields) -> bool:
    return head.box_format == "cxcywhr"


def count_extras(head: HeadFields) -> int:
    """Keypoints come first, then mask coefficients, then the others."""
    return head.keypoint_dims * head.keypoint_count + head.mask_count + head.extra_count


def _per_input(name: str, value: Any, check: Callable[[str, Any], T]) -> T | Mapping[str, T]:
    if not isinstance(value, Mapping):
        return check(name, value)
    return checks.HashableDict({key: check(f"{name}[{key!r}]", item) for key, item in value.items()})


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


def _anchor_pairs(name: str, value: Any) -> tuple[tuple[float, ...], ...]:
    """YOLOv5's own files list a stride's widths and heights in turn, without pairing them."""
    if checks.is_sequence(value) and not any(map(checks.is_sequence, value)):
        sides = checks.each(name, value, checks.positive)
        value = [sides[first : first + 2] for first in range(0, len(sides), 2)]
    pairs = checks.each(name, value, partial(checks.each, check=checks.positive))
    if {len(pair) for pair in pairs} != {2}:
        raise checks.refuse(name, "pairs of (width, height)", value)
    return pairs


def _anchor_sizes(name: str, value: Any) -> tuple[Any, ...]:
    sizes = checks.each(name, value, _anchor_pairs)
    if not 1 <= len(sizes) <= MAX_STRIDES:
        raise checks.refuse(name, f"pairs for each of 1 to {MAX_STRIDES} strides", value)
    return sizes


def _anchor_counts(name: str, value: Any) -> int | tuple[int, ...]:
    count = partial(checks.integer, low=1, high=256)
    return checks.each(name, value, count) if checks.is_sequence(value) and len(value) else count(name, value)


_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "class_count": partial(checks.integer, low=1),
    "box_format": partial(checks.choice, valid=BOX_FORMATS),
    "activation": partial(checks.choice, valid=ACTIVATIONS),
    "variances": _variances,
    "strides": _strides,
    "scale": partial(_per_input, check=checks.positive),
    "zero_point": partial(_per_input, check=partial(checks.integer, low=-128, high=255)),
    "input_size": checks.size,
    "resize": partial(checks.choice, valid=RESIZES),
    "id_index": partial(checks.integer, low=-1),
    "keypoint_dims": partial(checks.integer, low=2, high=3),
    "bin_count": partial(checks.integer, low=1, high=256),
    "anchor_sizes": _anchor_sizes,
    "class_names": checked_class_names,
    "cell_offset": partial(checks.number, low=-1, high=1),
    "coding": partial(checks.choice, valid=("sides", "size", "log_size")),
    "unit": partial(checks.choice, valid=("pixel", "stride", "anchor")),
    "anchors_per_cell": _anchor_counts,
    "score_rule": partial(checks.choice, valid=("product", "sqrt")),
    "keypoint_origin": partial(checks.choice, valid=("cell", "box")),
    **dict.fromkeys(("normalized", "keypoints_normalized", "extras_first", "channels_last"), checks.flag),
    **dict.fromkeys(("background_class", "keypoint_count", "mask_count", "extra_count"), checks.integer),
    **dict.fromkeys(("coord_start", "score_index", "angle_index"), checks.integer),
}
