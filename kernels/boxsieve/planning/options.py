"""`Options`: what a request chooses."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from boxsieve.basics import checks

METHODS = ("greedy", "none", "soft_gaussian", "soft_linear", "blend")
OVERLAPS = ("iou", "ios", "diou", "probiou")


@dataclass(frozen=True, kw_only=True)
class Options:
    """How candidates are filtered, suppressed and limited.

    Attributes:
        score_threshold: A candidate's score is above this. One number, a list with one for each class, or a
            mapping from a class's name or number, with "default" for the rest.
        iou_threshold: A candidate goes when its overlap with a kept box is above this. In [0, 1], and in the
            forms of `score_threshold`.
        max_detections: The most detections per image; None for no limit.
        max_per_class: The most detections per image and class; None for no limit.
        max_candidates: Only this many of an image's best candidates enter suppression; None for all.
        multi_label: Every class of a row can be a candidate, not only its best. None is the layout's own.
        class_agnostic: Boxes of different classes suppress each other too.
        classes: Only these classes, by name or number, are candidates; None for all.
        method: "greedy", "blend", "soft_gaussian", "soft_linear" or "none". None is the layout's own,
            which is "none" for the models that need no suppression.
        sigma: "soft_gaussian" multiplies a score by exp(-overlap**2 / sigma).
        overlap: "iou", "ios" (intersection over the smaller box), "diou" (distance IoU) or, for rotated
            boxes, "probiou" (of Gaussians, as in ultralytics).
        trust_objectness: A row whose objectness is not above the lowest score threshold is not read, as in
            YOLOv5's own code. It is quicker, but misses a NaN or a class score above 1 in such a row.
        masks: Draw the masks of a model that has any. With False, their input may be left out.
    """

    score_threshold: float | Sequence[float] | Mapping[Any, float] = 0.25
    iou_threshold: float | Sequence[float] | Mapping[Any, float] = 0.45
    max_detections: int | None = 300
    max_per_class: int | None = None
    max_candidates: int | None = None
    multi_label: bool | None = None
    class_agnostic: bool = False
    classes: Collection[int | str] | None = None
    method: str | None = None
    sigma: float = 0.5
    overlap: str = "iou"
    trust_objectness: bool = False
    masks: bool = True

    def __post_init__(self) -> None:
        checked = vars(self)
        checked["score_threshold"] = _per_class("score_threshold", self.score_threshold)
        checked["iou_threshold"] = _per_class("iou_threshold", self.iou_threshold, 0, 1)
        for name in ("max_detections", "max_per_class", "max_candidates"):
            if checked[name] is not None:
                checked[name] = checks.integer(name, checked[name], cure="pass None for no limit")
        if self.multi_label is not None:
            checked["multi_label"] = checks.flag("multi_label", self.multi_label)
        for name in ("class_agnostic", "trust_objectness", "masks"):
            checked[name] = checks.flag(name, checked[name])
        if self.classes is not None:
            checked["classes"] = tuple(
                sorted(set(checks.each("classes", self.classes, _class)), key=_numbers_first)
            )
        if self.method is not None:
            checks.choice("method", self.method, METHODS)
        checked["sigma"] = checks.positive("sigma", self.sigma)
        checks.choice("overlap", self.overlap, OVERLAPS)

    def __hash__(self) -> int:
        return hash((self.score_threshold, self.iou_threshold, self.max_detections))  # As `Head`'s.


def _class(name: str, value: Any) -> int | str:
    return (
        str(value) if isinstance(value, str) else checks.integer(name, value, cure="or give a class's name")
    )


def _numbers_first(label: int | str) -> tuple[bool, int | str]:
    return isinstance(label, str), label


def _per_class(name: str, value: Any, *bounds: float) -> float | tuple[float, ...] | Mapping[Any, float]:
    if isinstance(value, Mapping):
        return checks.HashableDict(
            (_class(f"a key of {name}", key), checks.number(f"{name}[{checks.shown(key)}]", item, *bounds))
            for key, item in value.items()
        )
    if not checks.is_sequence(value):
        return checks.number(name, value, *bounds)
    if len(value) == 0:
        raise checks.refuse(name, "a number, or one number per class", value)
    return checks.each(name, value, lambda item_name, item: checks.number(item_name, item, *bounds))
