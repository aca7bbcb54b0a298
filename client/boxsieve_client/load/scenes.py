"""Generated detector output, for a load test without a model.

As in a trained detector's output, each object lights about ten rows near its centre, whose boxes nearly
agree, and the other scores are small and spread over decades.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve import Head, InvalidInput
from boxsieve.engine import LAYOUTS, is_normalized, stated_class_count

Floats = NDArray[np.float64]

_ROWS_PER_OBJECT = 10
_QUERY_COUNT = 300
_MOST_VALUES = 2**28


def generate_frame(head: Head, image_count: int, object_count: int, seed: int) -> dict[str, NDArray[Any]]:
    """The float32 inputs of `head` for a batch. The same seed gives the same frame."""
    unusual = (head.scale, head.variances, head.angle_index, head.keypoints_normalized) != (None,) * 4
    if unusual or head.mask_count or head.extras_first or LAYOUTS[head.layout].takes_maps:
        raise InvalidInput(
            "quantised values, anchor deltas, maps, masks and reordered columns are not generated; pass a "
            "file of real output"
        )
    height, width = head.input_size or (640, 640)
    columns = (stated_class_count(head) or 80) + 3 * head.keypoint_count
    columns += max(head.coord_start, head.score_index, head.id_index)
    rows = sum(height * width / stride**2 for stride in _strides(head)) * _rows_per_cell(head)
    if image_count * max(rows, _QUERY_COUNT) * columns > _MOST_VALUES:
        raise InvalidInput(
            "a generated frame would be over 1 GiB; lower --batch, --input-size or the classes"
        )
    rng = np.random.default_rng(seed)
    images = [_image(head, object_count, rng) for _ in range(image_count)]
    return {name: np.array([image[name] for image in images], np.float32, order="C") for name in images[0]}


def _rows_per_cell(head: Head) -> int:
    return max(LAYOUTS[head.layout].rows_per_cell, default=1)


def _has_queries(head: Head) -> bool:
    """Then each object has one row, which belongs to no cell."""
    layout = LAYOUTS[head.layout]
    return layout.method == "none" or "id_index" in layout.fields


def _strides(head: Head) -> tuple[int, ...]:
    return tuple(head.strides or (8, 16, 32))


def _cells(head: Head, rng: np.random.Generator) -> Floats:
    """The x, y and stride of the place that each row looks at."""
    height, width = head.input_size or (640, 640)
    if _has_queries(head):
        return np.column_stack([rng.random((_QUERY_COUNT, 2)) * (width, height), np.full(_QUERY_COUNT, 32)])
    grids = []
    for stride in _strides(head):
        y, x = np.mgrid[: height // stride, : width // stride]
        grid = np.c_[x.ravel(), y.ravel(), np.ones(x.size)] * stride
        grids += [grid] * _rows_per_cell(head)
    return np.concatenate(grids)


def _scene(head: Head, cells: Floats, object_count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Each row's box, as centre and size in input pixels, and its class probabilities."""
    height, width = head.input_size or (640, 640)
    class_count = stated_class_count(head) or 80
    boxes = np.c_[cells[:, :2] + cells[:, 2:] / 2, cells[:, 2:] * rng.uniform(1, 6, (len(cells), 2))]
    # The median and spread of a real YOLOv8n frame's scores.
    scores = np.minimum(rng.lognormal(np.log(2e-7), 2.6, (len(cells), class_count)), 0.1)
    classes = np.array([n for n in range(class_count) if n != head.background_class] or [0])
    free = np.ones(len(cells), bool)
    for _ in range(min(object_count, len(cells))):
        centre, size = rng.random(2) * (width, height), rng.uniform(20, 120, 2)
        distances = np.where(free, np.abs(cells[:, :2] - centre).sum(1), np.inf)
        rows = np.argsort(distances)[: 1 if _has_queries(head) else _ROWS_PER_OBJECT]
        free[rows] = False
        boxes[rows] = np.r_[centre, size] + rng.normal(0, 0.02, (len(rows), 4)) * np.r_[size, size]
        scores[rows, rng.choice(classes)] = rng.uniform(0.45, 0.95) * rng.uniform(0.6, 1, len(rows))
    return boxes, scores


def _image(head: Head, object_count: int, rng: np.random.Generator) -> dict[str, Floats]:
    cells = _cells(head, rng)
    pixels, scores = _scene(head, cells, object_count, rng)
    scaled = pixels / np.tile((head.input_size or (640, 640))[::-1], 2) if is_normalized(head) else pixels
    keypoints = np.tile(
        np.c_[scaled[:, :2], np.ones(len(cells))][:, : head.keypoint_dims], head.keypoint_count
    )
    boxes = _in_format(head, scaled, rng)
    if LAYOUTS[head.layout].has_grids:
        boxes = np.c_[(pixels[:, :2] - cells[:, :2]) / cells[:, 2:], np.log(pixels[:, 2:] / cells[:, 2:])]
    return _lay_out(head, boxes, scores, keypoints)


def _in_format(head: Head, boxes: Floats, rng: np.random.Generator) -> Floats:
    centre, size = boxes[:, :2], boxes[:, 2:]
    match head.box_format or LAYOUTS[head.layout].box_format:
        case "xyxy":
            return np.hstack([centre - size / 2, centre + size / 2])
        case "yxyx":
            return np.hstack([centre - size / 2, centre + size / 2])[:, [1, 0, 3, 2]]
        case "xywh":
            return np.hstack([centre - size / 2, size])
        case "cxcywhr":
            return np.column_stack([boxes, rng.normal(0.5, 0.02, len(boxes))])
    return boxes


def _before_activation(head: Head, scores: Floats) -> Floats:
    scores = np.clip(scores, 1e-12, 1 - 1e-6)
    match head.activation or LAYOUTS[head.layout].activation:
        case "sigmoid":
            return np.log(scores / (1 - scores))
        case "softmax":
            return np.log(scores)
    return scores


def _lay_out(head: Head, boxes: Floats, scores: Floats, keypoints: Floats) -> dict[str, Floats]:
    best, layout = scores.max(1, keepdims=True), LAYOUTS[head.layout]
    if "id_index" in layout.fields:
        if layout.method == "none":  # An end-to-end model's angle comes last.
            boxes, keypoints = boxes[:, :4], np.hstack([keypoints, boxes[:, 4:]])
        first_extra = max(head.coord_start + boxes.shape[1], head.score_index + 1, head.id_index + 1)
        rows = np.hstack([np.zeros((len(boxes), first_extra)), keypoints])
        rows[:, head.coord_start : head.coord_start + boxes.shape[1]] = boxes
        rows[:, head.score_index] = _before_activation(head, best)[:, 0]
        if head.id_index >= 0:
            rows[:, head.id_index] = scores.argmax(1)
        return {"output": rows}
    if layout.row_axes.get("output") == 1:
        scores = np.hstack([best, 0.98 * scores / best])
    elif layout.background_last and head.activation in (None, "softmax"):
        scores = np.hstack([scores, 1 - best])
    elif head.background_class is not None and head.background_class < scores.shape[1]:
        scores[:, head.background_class] = 1 - best[:, 0]
    scores = _before_activation(head, scores)
    if "scores" in layout.row_axes:
        return {"boxes": boxes, "scores": scores}
    output = np.hstack([boxes[:, :4], scores, keypoints, boxes[:, 4:]])
    return {"output": output.T if layout.row_axes["output"] == 2 else output}
