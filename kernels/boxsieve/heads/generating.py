"""Generated detector output, for a load test without a model.

As in a trained detector's output, each object lights about ten rows near its centre, whose boxes nearly
agree, and the other scores are small and spread over decades.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.grids import list_grids
from boxsieve.heads.matching import axis_orders
from boxsieve.heads.runs import least_width, locate
from boxsieve.heads.table import COCO_CLASS_COUNT, LAYOUTS, has_background, with_defaults

Floats = NDArray[np.float64]

_ROWS_PER_OBJECT = 10
_QUERY_COUNT = 300
_MOST_VALUES = 2**28


def generate_frame(
    given: HeadFields, image_count: int, object_count: int, seed: int
) -> dict[str, NDArray[Any]]:
    """The float32 inputs of a head for a batch. The same seed gives the same frame."""
    layout, head = LAYOUTS[given.layout], with_defaults(given)
    is_decodable = not layout.dense or (len(layout.forms) == 1 and head.coding == "log_size")
    if (
        not is_decodable
        or head.mask_count
        or head.scale
        or head.variances
        or head.keypoints_normalized is not None
    ):
        raise InvalidInput(
            "quantised values, anchor deltas, maps and masks are not generated; pass a file of real output"
        )
    head = head.with_fields(
        input_size=head.input_size or (640, 640), class_count=head.class_count or COCO_CLASS_COUNT
    )
    row_count = sum(grid.row_count for grid in list_grids(head)) * max(layout.rows_per_cell, default=1)
    if image_count * row_count * sum(least_width(head, spec) for spec in layout.forms[0]) > _MOST_VALUES:
        raise InvalidInput(
            "a generated frame would be over 1 GiB", cure="lower the batch, $input_size or $class_count"
        )
    rng = np.random.default_rng(seed)
    images = [_lay_out(head, _runs(head, object_count, rng)) for _ in range(image_count)]
    return {name: np.array([image[name] for image in images], np.float32, order="C") for name in images[0]}


def _cells(head: HeadFields, has_queries: bool, rng: np.random.Generator) -> Floats:
    """The x, y and stride of the place that each row looks at."""
    if has_queries:
        return np.column_stack(
            [rng.random((_QUERY_COUNT, 2)) * np.flip(head.input_size or ()), np.full(_QUERY_COUNT, 32)]
        )
    cells = []
    for grid in list_grids(head):
        y, x = np.mgrid[: grid.height, : grid.width]
        cells += [np.c_[x.ravel(), y.ravel(), np.ones(x.size)] * grid.stride] * max(
            LAYOUTS[head.layout].rows_per_cell, default=1
        )
    return np.concatenate(cells)


def _scene(head: HeadFields, object_count: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Each row's cell, its box as centre and size in input pixels, and its class probabilities."""
    layout, class_count = LAYOUTS[head.layout], head.class_count or 0
    has_queries = layout.method == "none" or "id_index" in layout.fields  # Then an object has one row.
    cells = _cells(head, has_queries, rng)
    boxes = np.c_[cells[:, :2] + cells[:, 2:] / 2, cells[:, 2:] * rng.uniform(1, 6, (len(cells), 2))]
    # The median and spread of a real YOLOv8n frame's scores.
    scores = np.minimum(rng.lognormal(np.log(2e-7), 2.6, (len(cells), class_count)), 0.1)
    classes = np.array([n for n in range(class_count) if n != head.background_class] or [0])
    free = np.ones(len(cells), bool)
    for _ in range(min(object_count, len(cells))):
        centre, size = rng.random(2) * np.flip(head.input_size or ()), rng.uniform(20, 120, 2)
        distances = np.where(free, np.abs(cells[:, :2] - centre).sum(1), np.inf)
        rows = np.argsort(distances)[: 1 if has_queries else _ROWS_PER_OBJECT]
        free[rows] = False
        boxes[rows] = np.r_[centre, size] + rng.normal(0, 0.02, (len(rows), 4)) * np.r_[size, size]
        scores[rows, rng.choice(classes)] = rng.uniform(0.45, 0.95) * rng.uniform(0.6, 1, len(rows))
    return cells, boxes, scores


def _runs(head: HeadFields, object_count: int, rng: np.random.Generator) -> dict[str, Floats]:
    """The values of every run that a layout may have."""
    layout, (cells, boxes, scores) = LAYOUTS[head.layout], _scene(head, object_count, rng)
    if head.normalized:
        boxes /= np.tile(np.flip(head.input_size or ()), 2)
    centre, size, best = boxes[:, :2], boxes[:, 2:], scores.max(1, keepdims=True)
    corners = np.c_[centre - size / 2, centre + size / 2]
    formats = {"xyxy": corners, "yxyx": corners[:, [1, 0, 3, 2]], "xywh": np.c_[corners[:, :2], size]}
    if layout.dense:
        boxes = np.c_[(centre - cells[:, :2]) / cells[:, 2:], np.log(size / cells[:, 2:])]
    keypoints = np.tile(np.c_[centre, best][:, : head.keypoint_dims], head.keypoint_count)
    ids = scores.argmax(1)[:, None]
    if "objectness" in layout.forms[0][0].runs:
        scores = 0.98 * scores / best
    elif has_background(head):
        scores = np.c_[scores, 1 - best]
    elif head.background_class is not None and head.background_class < scores.shape[1]:
        scores[:, head.background_class] = 1 - best[:, 0]
    return {
        "box": formats.get(head.box_format or "", boxes),
        "angle": rng.normal(0.5, 0.02, best.shape),
        "extras": np.pad(keypoints, [(0, 0), (0, head.extra_count)]),
        "id": ids.astype(float),
        "count": np.full(best.shape, float(len(best))),
        "scores": _before_activation(head, scores),
        **dict.fromkeys(("objectness", "score"), _before_activation(head, best)),
    }


def _before_activation(head: HeadFields, scores: Floats) -> Floats:
    scores = np.clip(scores, 1e-12, 1 - 1e-6)
    if head.activation == "none":
        return scores
    return np.log(scores / (1 - scores) if head.activation == "sigmoid" else scores)


def _lay_out(head: HeadFields, runs: dict[str, Floats]) -> dict[str, Floats]:
    inputs = {}
    for spec in LAYOUTS[head.layout].forms[0]:
        rows = np.zeros((len(runs["box"]), least_width(head, spec)))
        for name, (start, width) in (locate(head, spec, rows.shape[1]) or {}).items():
            rows[:, start : start + width] = runs[name]
        inputs[spec.name] = {"BNK": rows, "BKN": rows.T, "BN": rows[:, 0], "B": rows[0, 0]}[
            axis_orders(head, spec)[0]
        ]
    return inputs
