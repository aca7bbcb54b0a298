"""The lean peer: a NumPy filter, then torchvision's `batched_nms`."""

import numpy as np
import torch
import torchvision

from boxsieve import Options

CLASS_OFFSET = (
    "it keeps classes apart by shifting float32 coordinates, which moves an IoU across the threshold"
)


def postprocess(output: np.ndarray, layout: str, options: Options) -> list[np.ndarray]:
    """Per image, rows of x1, y1, x2, y2, score, class."""
    select = {"yolov8": _select_yolov8, "yolov5": _select_yolov5}[layout]
    return [_suppress(*select(frame, options), options) for frame in output.astype(np.float32, copy=False)]


def _select_yolov8(frame: np.ndarray, options: Options) -> tuple[np.ndarray, ...]:
    scores = frame[4:]
    if options.multi_label:
        classes, rows = np.divmod(np.flatnonzero(scores > options.score_threshold), scores.shape[1])
    else:
        rows = np.flatnonzero(scores.max(0) > options.score_threshold)
        classes = scores[:, rows].argmax(0)
    return frame[:4, rows].T, scores[classes, rows], classes


def _select_yolov5(frame: np.ndarray, options: Options) -> tuple[np.ndarray, ...]:
    likely = frame[frame[:, 4] > options.score_threshold]
    scores = likely[:, 5:] * likely[:, 4:5]
    best = scores.max(1)
    passes = best > options.score_threshold
    return likely[passes, :4], best[passes], scores[passes].argmax(1)


def _suppress(centred: np.ndarray, scores: np.ndarray, classes: np.ndarray, options: Options) -> np.ndarray:
    half = centred[:, 2:] / 2
    boxes = np.concatenate([centred[:, :2] - half, centred[:, :2] + half], axis=1)
    tensors = map(torch.from_numpy, (boxes, scores, classes))
    kept = torchvision.ops.batched_nms(*tensors, options.iou_threshold).numpy()[: options.max_detections]
    return np.column_stack([boxes[kept], scores[kept], classes[kept].astype(np.float32)])
