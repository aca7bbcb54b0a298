"""Reads every layout into dense float32 arrays, and maps input pixels to photo pixels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tests.reference_overlap import F32, corners_of_centres, exp


@dataclass
class Decoded:
    """A batch as boxes [B, N, 1 or C, 4 or 5], scores [B, N, C] and extras [B, N, E].

    Only a rows head has `ids` [B, N], with one score column.
    """

    boxes: np.ndarray
    scores: np.ndarray
    extras: np.ndarray
    ids: np.ndarray | None = None


def decode(inputs, head):
    named = inputs if isinstance(inputs, Mapping) else {"output": inputs}
    arrays = {name: _real_values(name, np.asarray(array), head) for name, array in named.items()}
    read = {"boxes_scores": _boxes_scores, "detr": _boxes_scores, "rows": _rows}.get(head.layout, _yolo)
    return read(head, **arrays)


def is_rotated(head):
    return head.box_format == "cxcywhr"


def input_scale(head):
    """What a raw x and y are multiplied by."""
    normalized = head.layout == "detr" if head.normalized is None else head.normalized
    return F32(head.input_size[::-1] if normalized and head.input_size else (1, 1))


def photo_mapping(head, photo_size):
    """The (x, y) padding to subtract and the (x, y) factors to multiply by."""
    photo, network = photo_size[::-1], (head.input_size or (1, 1))[::-1]
    resize = head.resize or {"detr": "stretch", "yolox": "top_left"}.get(head.layout, "letterbox")
    gain = min(network[0] / photo[0], network[1] / photo[1])
    if resize == "top_left":
        return F32([0, 0]), F32([1 / gain, 1 / gain])
    resized = network if resize == "stretch" else [max(1, round(side * gain)) for side in photo]
    padding = [round((full - used) / 2 - 0.1) for full, used in zip(network, resized, strict=True)]
    return F32(padding), F32(np.divide(photo, resized))


def _real_values(name, array, head):
    if array.dtype not in (np.int8, np.uint8):
        return array.astype(F32)
    scale, zero = (
        one.get(name) if isinstance(one, Mapping) else one for one in (head.scale, head.zero_point)
    )
    return (array.astype(F32) - F32(zero or 0)) * F32(scale)


def _activate(scores, activation):
    if activation == "sigmoid":
        return 1 / (1 + exp(-scores))
    if activation == "softmax":
        powers = exp(scores - scores.max(axis=-1, keepdims=True))
        return powers / powers.sum(axis=-1, keepdims=True)
    return scores


def _boxes(raw, head, own_format):
    boxes = raw.copy()
    boxes[..., :4] *= np.tile(input_scale(head), 2)
    box_format = head.box_format or own_format
    if box_format == "xywh":
        boxes[..., 2:] += boxes[..., :2]
    return corners_of_centres(boxes) if box_format == "cxcywh" else boxes


def _yolo(head, output):
    rows = output.transpose(0, 2, 1) if head.layout == "yolov8" else output
    first_class = 4 if head.layout == "yolov8" else 5
    first_extra = first_class + (head.class_count or 80)
    raw, extras = rows[..., :4], rows[..., first_extra:]
    scores = _activate(rows[..., first_class:first_extra], head.activation)
    if head.layout != "yolov8":
        scores = _activate(rows[..., 4:5], "sigmoid" if head.activation == "sigmoid" else None) * scores
    if head.layout == "yolox":
        raw = _off_the_grid(raw, head)
    if is_rotated(head):
        raw, extras = np.concatenate([raw, extras[..., -1:]], axis=-1), extras[..., :-1]
    return Decoded(_boxes(raw, head, "cxcywh")[:, :, None], scores, extras)


def yolox_cells(head):
    """x, y and stride of each row."""
    height, width = head.input_size
    strides = head.strides or (8, 16, 32)
    return F32(
        [(x, y, step) for step in strides for y in range(height // step) for x in range(width // step)]
    )


def _off_the_grid(raw, head):
    cells = yolox_cells(head)
    return np.concatenate([raw[..., :2] + cells[:, :2], exp(raw[..., 2:])], axis=-1) * cells[:, 2:]


def _boxes_scores(head, boxes, scores, anchors=None):
    is_detr = head.layout == "detr"
    raw = boxes if boxes.ndim == 4 else boxes[:, :, None]
    if anchors is not None:
        raw = _from_deltas(raw, _as_centres(anchors, head.box_format)[:, None], head.variances or (1, 1))
        head = replace(head, box_format="cxcywh")
    boxes = _boxes(raw, head, "cxcywh" if is_detr else "xyxy")
    scores = _activate(scores, head.activation or ("softmax" if is_detr else None))
    return Decoded(boxes, scores, scores[..., :0])


def _as_centres(anchors, box_format):
    if box_format in (None, "cxcywh"):
        return anchors
    sizes = anchors[:, 2:] - anchors[:, :2] if box_format == "xyxy" else anchors[:, 2:]
    return np.hstack([anchors[:, :2] + sizes / 2, sizes])


def _from_deltas(deltas, anchors, variances):
    steps = deltas * np.repeat(F32(variances), 4 // len(variances))
    centres = steps[..., :2] * anchors[..., 2:] + anchors[..., :2]
    return np.concatenate([centres, exp(steps[..., 2:]) * anchors[..., 2:]], axis=-1)


def _rows(head, output):
    box_end = head.coord_start + (5 if is_rotated(head) else 4)
    scores = _activate(output[..., head.score_index, None], head.activation)
    return Decoded(
        boxes=_boxes(output[..., head.coord_start : box_end], head, "xyxy")[:, :, None],
        scores=scores,
        extras=output[..., max(box_end, head.score_index + 1, head.id_index + 1) :],
        ids=output[..., head.id_index] if head.id_index >= 0 else np.zeros(output.shape[:2], F32),
    )
