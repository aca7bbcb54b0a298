"""Detections in other tools' formats. Device results are copied to the host."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boxsieve import checks
from boxsieve.arrays import to_host
from boxsieve.errors import InvalidInput
from boxsieve.results.detections import Array, Detections, ImageDetections


def _hulls_and_corners(boxes: Array) -> tuple[Array, Array | None]:
    """x1, y1, x2, y2 of each box, and the corners [n, 4, 2] if they are rotated."""
    if boxes.shape[1] == 4:
        return boxes, None
    cosine, sine = np.cos(boxes[:, 4]), np.sin(boxes[:, 4])
    along = np.stack([cosine, sine], axis=1) * boxes[:, 2:3] / 2
    across = np.stack([-sine, cosine], axis=1) * boxes[:, 3:4] / 2
    corners = boxes[:, None, :2] + np.stack(
        [along + across, along - across, -along - across, across - along], axis=1
    )
    return np.hstack([corners.min(axis=1), corners.max(axis=1)]), corners


def _for_class(name: str, table: Sequence[Any] | Mapping[int, Any], label: int) -> Any:
    try:
        return table[label]
    except LookupError:
        raise InvalidInput(f"{name} has no entry for class {label}; give one for each class") from None


def to_coco(
    found: Detections,
    image_ids: Sequence[int | str] | None,
    category_ids: Sequence[int] | Mapping[int, int] | None,
) -> list[dict[str, Any]]:
    if image_ids is None:
        image_ids = range(len(found))
    if not checks.is_sequence(image_ids) or len(image_ids) != len(found):
        raise checks.refuse("image_ids", f"a list with one id for each of the {len(found)} images", image_ids)
    return [
        {"image_id": checks.plain(image_id), **record}
        for image_id, image in zip(image_ids, found, strict=True)
        for record in _coco_records(image, category_ids)
    ]


def _coco_records(
    image: ImageDetections, category_ids: Sequence[int] | Mapping[int, int] | None
) -> list[dict[str, Any]]:
    hulls, corners = _hulls_and_corners(to_host(image.boxes))
    categories = to_host(image.classes).tolist()
    if category_ids is not None:
        categories = [checks.plain(_for_class("category_ids", category_ids, label)) for label in categories]
    columns = {
        "category_id": categories,
        "bbox": np.hstack([hulls[:, :2], hulls[:, 2:] - hulls[:, :2]]).tolist(),
        "score": to_host(image.scores).tolist(),
    }
    if corners is not None:
        columns["segmentation"] = corners.reshape(len(image), 1, 8).tolist()
    if keypoint_count := image.keypoints.shape[1]:
        columns["keypoints"] = to_host(image.keypoints).reshape(len(image), 3 * keypoint_count).tolist()
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def to_supervision(image: ImageDetections, class_names: Sequence[str] | None) -> Any:
    import supervision

    hulls, corners = _hulls_and_corners(to_host(image.boxes))
    classes = to_host(image.classes).astype(int)
    data = {} if corners is None else {"xyxyxyxy": corners}
    if class_names is not None:
        names = [_for_class("class_names", class_names, label) for label in classes.tolist()]
        data["class_name"] = np.array(names, str)
    return supervision.Detections(
        xyxy=hulls.copy(), confidence=to_host(image.scores).copy(), class_id=classes, data=data
    )
