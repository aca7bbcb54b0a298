"""Detections as a table for people, and as JSON for programs."""

from collections.abc import Mapping
from typing import Any

from boxsieve import ImageDetections
from boxsieve.engine import geometry
from boxsieve_client.cli.terminal import counted, say, say_table


def labels(found: ImageDetections, names: Mapping[int, str]) -> list[str]:
    return [names.get(class_id) or str(class_id) for class_id in found.classes.tolist()]


def print_image(title: str, found: ImageDetections, names: Mapping[int, str]) -> None:
    summary = f"{title}: {counted(len(found), 'detection')} from {counted(found.valid_count, 'candidate')}"
    if found.truncated:
        summary += ", cut short by a limit"
    if found.invalid_count:
        summary += (
            f"; dropped {counted(found.invalid_count, 'row')} with a NaN score or a box that is not finite"
        )
    say(summary)
    if not len(found):
        return
    sides = geometry.column_names(found.boxes)
    side_decimals = 1 if abs(found.boxes[:, :4]).max() > 2 else 4  # pixels, or fractions
    decimals = [side_decimals] * 4 + [3]
    rows = (
        [class_id, *[names.get(class_id, "")] * bool(names), f"{score:.3f}"]
        + [f"{value:.{places}f}" for value, places in zip(box, decimals, strict=False)]
        + [index]
        for class_id, score, box, index in zip(
            found.classes.tolist(), found.scores, found.boxes, found.indices, strict=True
        )
    )
    say_table(["class", *["name"] * bool(names), "score", *sides, "row"], rows, left=[1] if names else [])


def image_record(found: ImageDetections, names: Mapping[int, str]) -> dict[str, Any]:
    columns = {
        "box": found.boxes.tolist(),
        "score": found.scores.tolist(),
        "class": found.classes.tolist(),
        **({"name": labels(found, names)} if names else {}),
        "index": found.indices.tolist(),
        **({"extras": found.extras.tolist()} if found.extras.size else {}),
        **({"keypoints": found.keypoints.tolist()} if found.keypoints.size else {}),
    }
    return {
        "valid_count": found.valid_count,
        "invalid_count": found.invalid_count,
        "truncated": found.truncated,
        "detections": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
    }
