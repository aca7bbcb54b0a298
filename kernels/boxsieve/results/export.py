"""Detections in other tools' formats."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.class_names import COCO_IDS, ClassNames, are_coco_names, checked_class_names, coco_id
from boxsieve.basics.errors import InvalidInput
from boxsieve.results import geometry

CategoryIds: TypeAlias = str | Sequence[int] | Mapping[int, int] | None
HostImage: TypeAlias = Any
"""An `ImageDetections` whose arrays are on the host. That class imports this module."""


def _for_class(name: str, table: Sequence[Any] | Mapping[int, Any], label: int) -> Any:
    try:
        return table[label]
    except LookupError:
        raise InvalidInput(f"{name} has no entry for class {label}; give one for each class") from None


def to_coco(
    found: Sequence[HostImage], image_ids: Sequence[int | str] | None, category_ids: CategoryIds, bbox: bool
) -> list[dict[str, Any]]:
    if image_ids is None:
        image_ids = range(len(found))
    if not checks.is_sequence(image_ids) or len(image_ids) != len(found):
        raise checks.refuse("image_ids", f"a list with one id for each of the {len(found)} images", image_ids)
    if isinstance(category_ids, str):
        checks.choice("category_ids", category_ids, ("coco91", "classes"))
    return [
        {"image_id": checks.plain(image_id), **record}
        for image_id, image in zip(image_ids, found, strict=True)
        if len(image)
        for record in _coco_records(image, category_ids, checks.flag("bbox", bbox))
    ]


def _categories(image: HostImage, category_ids: CategoryIds) -> list[int]:
    classes: list[int] = image.classes.tolist()
    if category_ids is None:
        if image.class_names is None:
            raise InvalidInput(
                "is needed, since these detections have no class names to tell what their classes are",
                field="category_ids",
                cure='pass ${category_ids="coco91"} for a model of COCO\'s 80 classes, '
                '${category_ids="classes"} to write the class numbers, or an id for each class',
            )
        category_ids = "coco91" if are_coco_names(image.class_names) else "classes"
    if not isinstance(category_ids, str):
        return [checks.plain(_for_class("category_ids", category_ids, label)) for label in classes]
    if category_ids == "classes":
        return classes
    return [
        coco_id(name) or _for_class('category_ids="coco91"', COCO_IDS, label)
        for name, label in zip(image.names, classes, strict=True)
    ]


def _coco_records(image: HostImage, category_ids: CategoryIds, bbox: bool) -> list[dict[str, Any]]:
    boxes, keypoints = image.boxes, image.keypoints
    columns: dict[str, list[Any]] = {"category_id": _categories(image, category_ids)}
    if bbox:
        hulls = geometry.hulls(boxes)
        columns["bbox"] = np.hstack([hulls[:, :2], hulls[:, 2:] - hulls[:, :2]]).tolist()
    elif image.masks is None and not keypoints.size:
        raise InvalidInput("can be False only for detections with masks or keypoints", field="bbox")
    columns["score"] = image.scores.tolist()
    if geometry.is_rotated(boxes):
        columns["segmentation"] = geometry.corners(boxes).reshape(len(boxes), 1, 8).tolist()
    if image.masks is not None:
        columns["segmentation"] = image.masks.rle()
    if keypoints.size:
        columns["keypoints"] = keypoints.reshape(len(boxes), -1).tolist()
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def to_supervision(image: HostImage, class_names: ClassNames | None) -> Any:
    import supervision

    boxes, classes = image.boxes, image.classes.astype(int)
    data = {"xyxyxyxy": geometry.corners(boxes)} if geometry.is_rotated(boxes) else {}
    names = None if image.class_names is None else image.names
    if class_names is not None:
        if isinstance(class_names, str):
            class_names = checked_class_names("class_names", class_names)
        names = [_for_class("class_names", class_names, label) for label in classes.tolist()]
    if names is not None:
        data["class_name"] = np.array(names, str)
    if image.keypoints.shape[1]:
        data["keypoints"] = image.keypoints.copy()
    return supervision.Detections(
        xyxy=geometry.hulls(boxes).copy(),
        mask=None if image.masks is None else np.asarray(image.masks),
        confidence=image.scores.copy(),
        class_id=classes,
        data=data,
    )
