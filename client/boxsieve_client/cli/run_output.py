"""Detections as a table for people, and as JSON for programs."""

from typing import Any

from boxsieve import ImageDetections
from boxsieve_client.cli.terminal import say


def print_image(title: str, found: ImageDetections) -> None:
    for line in f"{title}: {found.table()}".splitlines():
        say(line)


def image_record(found: ImageDetections) -> dict[str, Any]:
    columns = {
        "box": found.boxes.tolist(),
        "score": found.scores.tolist(),
        "class": found.classes.tolist(),
        **({"name": found.names} if found.class_names else {}),
        "index": found.indices.tolist(),
        **({"extras": found.extras.tolist()} if found.extras.size else {}),
        **({"keypoints": found.keypoints.tolist()} if found.keypoints.size else {}),
        **({} if found.masks is None else {"mask": found.masks.rle()}),
    }
    return {
        "valid_count": found.valid_count,
        "invalid_count": found.invalid_count,
        "truncated": found.truncated,
        "detections": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
    }
