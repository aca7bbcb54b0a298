"""SAHI takes boxsieve's post-processors as its own."""

from unittest.mock import patch

import numpy as np
import pytest
from sahi.models.ultralytics import UltralyticsDetectionModel
from sahi.postprocess import combine
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction

import boxsieve.sahi
from tests.peers.yolo_models import PHOTO, noisy_model


def listed(predictions):
    rows = [[each.score.value, each.category.id, *each.bbox.to_xyxy()] for each in predictions]
    return np.array(sorted(rows)).reshape(-1, 6)


def predictions(object_count):
    random = np.random.default_rng(0)
    corners = np.repeat(np.arange(object_count) * 100 + 10, 4)[:, None] + random.uniform(
        0, 6, (4 * object_count, 2)
    )
    return [
        ObjectPrediction([*corner, *corner + 50], int(label), str(label), score=random.random())
        for corner, label in zip(corners, random.integers(2, size=len(corners)), strict=True)
    ]


@pytest.mark.parametrize("name", ["NMSPostprocess", "GreedyNMMPostprocess"])
@pytest.mark.parametrize("rules", [(0.5, "IOU", True), (0.5, "IOS", False)])
def test_the_classes_agree_with_sahis(name, rules):
    ours = getattr(boxsieve.sahi, name)(*rules)
    expected = getattr(combine, name)(*rules)(predictions(50))
    assert 50 <= len(expected) <= 100
    np.testing.assert_allclose(listed(ours(predictions(50))), listed(expected), atol=1e-3)
    assert ours([]) == []


def test_sliced_prediction_by_name():
    model = UltralyticsDetectionModel(
        model=noisy_model("yolov8n"), confidence_threshold=0.2, image_size=256, device="cpu"
    )
    found, expected = (
        get_sliced_prediction(PHOTO, model, 256, 256, postprocess_type=name, verbose=0).object_prediction_list
        for name in ("BOXSIEVE_NMS", "NMS")
    )
    assert len(expected) > 5
    np.testing.assert_array_equal(listed(found), listed(expected))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("BOXSIEVE_GREEDYNMM", boxsieve.sahi.GreedyNMMPostprocess), ("NMM", combine.NMSPostprocess)],
)
def test_a_low_confidence_swaps_only_sahis_own_methods(name, expected):
    model = UltralyticsDetectionModel(
        model=noisy_model("yolov8n"), confidence_threshold=0.05, image_size=64, device="cpu"
    )
    with patch.object(expected, "__call__", return_value=[]) as method:
        get_sliced_prediction(PHOTO, model, 400, 400, postprocess_type=name, verbose=0)
    method.assert_called()
