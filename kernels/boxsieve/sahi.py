"""SAHI's post-processors, run by boxsieve.

Importing this module adds the `postprocess_type`s "BOXSIEVE_NMS" and "BOXSIEVE_GREEDYNMM" to SAHI.
"""

import sys
from typing import Any

import numpy as np
from sahi import predict
from sahi.postprocess import combine
from sahi.prediction import ObjectPrediction

from boxsieve.merging.merge import merge
from boxsieve.results.detections import ImageDetections

__all__ = ["GreedyNMMPostprocess", "NMSPostprocess"]


def _merged(rules: Any, predictions: list[Any], method: str) -> ImageDetections:
    boxes = np.array([each.bbox.to_xyxy() for each in predictions], np.float32)
    part = boxes, [each.score.value for each in predictions], [each.category.id for each in predictions]
    overlap, threshold = rules.match_metric.lower(), rules.match_threshold
    return merge(
        [part], method=method, overlap=overlap, threshold=threshold, class_agnostic=rules.class_agnostic
    )[0]


class NMSPostprocess(combine.NMSPostprocess):  # type: ignore[misc]
    """Keeps the best of each group of overlapping predictions."""

    def __call__(self, object_predictions: list[Any]) -> list[Any]:
        return [
            object_predictions[index]
            for index in _merged(self, object_predictions, "greedy").indices.tolist()
        ]


class GreedyNMMPostprocess(combine.GreedyNMMPostprocess):  # type: ignore[misc]
    """Grows the best of each group to hold the others. Predictions with masks are left to SAHI's own code."""

    def __call__(self, object_predictions: list[Any]) -> Any:
        if any(each.mask for each in object_predictions):
            return super().__call__(object_predictions)
        merged = _merged(self, object_predictions, "enclose")
        leaders = [object_predictions[index] for index in merged.indices.tolist()]
        unmoved = np.array([each.bbox.to_xyxy() for each in leaders], np.float32).tolist()
        return [
            leader if box == before else _with_box(leader, box)
            for leader, box, before in zip(leaders, merged.boxes.tolist(), unmoved, strict=True)
        ]


def _with_box(prediction: Any, box: list[float]) -> Any:
    return ObjectPrediction(
        bbox=box,
        score=prediction.score.value,
        category_id=prediction.category.id,
        category_name=prediction.category.name,
        shift_amount=list(prediction.bbox.shift_amount),
    )


class _LowConfidence(float):
    """Below this confidence SAHI swaps any method for its own NMS. No confidence is, where ours was chosen.

    SAHI has no hook for that, and wrapping its functions would miss callers who imported them first.
    """

    def __gt__(self, confidence: float) -> bool:
        return sys._getframe(1).f_locals.get("postprocess_type") not in _METHODS and float(self) > confidence


_METHODS = {"BOXSIEVE_NMS": NMSPostprocess, "BOXSIEVE_GREEDYNMM": GreedyNMMPostprocess}
predict.POSTPROCESS_NAME_TO_CLASS.update(_METHODS)
predict.LOW_MODEL_CONFIDENCE = _LowConfidence(predict.LOW_MODEL_CONFIDENCE)
