"""An accelerated model gives ultralytics' own results."""

import copy
import runpy
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
import torch
from PIL import Image
from ultralytics.engine.results import Results
from ultralytics.models.yolo.segment import SegmentationPredictor
from ultralytics.utils import nms

import boxsieve.ultralytics
from boxsieve import InvalidInput
from boxsieve.ultralytics import accelerate
from tests.peers.yolo_models import PHOTO, noisy_model, predictor_step, upstream
from tests.reference_masks import float_segmentation

MODELS = [f"{family}{task}" for family in ("yolov8n", "yolo26n") for task in ("", "-pose", "-seg", "-obb")]
PHOTOS = [PHOTO, PHOTO[:, :250]]


@contextmanager
def without_upstream():
    with patch.object(nms, "non_max_suppression", side_effect=AssertionError("ultralytics' NMS was called")):
        yield


def assert_same_results(ours, theirs):
    assert (type(ours), ours.names, ours.orig_shape, len(ours)) == (
        Results,
        theirs.names,
        theirs.orig_shape,
        len(theirs),
    )
    for name in ("boxes", "obb", "keypoints"):
        assert (getattr(ours, name) is None) == (getattr(theirs, name) is None)
        if getattr(theirs, name) is not None:
            torch.testing.assert_close(
                getattr(ours, name).data, getattr(theirs, name).data, rtol=0, atol=1e-3
            )
    assert (ours.masks is None) == (theirs.masks is None)
    if theirs.masks is not None:
        own, other = ours.masks.data, theirs.masks.data
        assert (own.shape, own.dtype) == (other.shape, other.dtype)
        assert ((own & other).sum((1, 2)) >= 0.99 * (own | other).sum((1, 2))).all()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"retina_masks": True, "nms": False, "agnostic_nms": True, "iou": 0.4},
        {"conf": 1.0},
        {"classes": [0, 1, 2, 3, 4, 5, 999]},
    ],
)
def test_predict(name, arguments):
    model, arguments = (
        noisy_model(name),
        {"imgsz": 256, "verbose": False, "max_det": 20, "conf": 0.1} | arguments,
    )
    with upstream():
        expected = model.predict(PHOTOS, **arguments)
    with without_upstream():
        found = accelerate(model).predict(PHOTOS, **arguments)
    assert bool(len(expected[0])) == (arguments["conf"] < 1)
    for pair in zip(found, expected, strict=True):
        assert_same_results(*pair)


@pytest.mark.parametrize("retina_masks", [False, True])
@pytest.mark.parametrize(
    "photo_size", [(180, 320), (184, 320), (427, 640), (333, 250), (720, 1280), (97, 97)]
)
def test_the_masks_of_small_objects(photo_size, retina_masks):
    output, prototypes = map(torch.tensor, float_segmentation(1))
    output[:, 2:4] /= 4
    settings = {"task": "segment", "retina_masks": retina_masks, "conf": 0.05}
    (found,), (expected,) = (
        predictor_step(kind, 80, 320, photo_size, **settings)([output.clone(), prototypes])
        for kind in (boxsieve.ultralytics.SegmentationPredictor, SegmentationPredictor)
    )
    assert len(expected) > 20
    assert_same_results(found, expected)


def test_an_older_ultralytics_is_named():
    with patch("ultralytics.__version__", "8.4.20"), pytest.raises(ImportError, match=r"8\.4\.190 or later"):
        runpy.run_path(boxsieve.ultralytics.__file__)


def write_dataset(folder, model):
    label = {"detect": [0.5] * 4, "pose": [0.5] * 4 + [0.5, 0.5, 2] * 17}.get(
        model.task, [0.1, 0.1, 0.9, 0.1, 0.9, 0.9, 0.1, 0.9]
    )
    for part in ("images", "labels"):
        (folder / part).mkdir()
    for number, photo in enumerate(PHOTOS):
        Image.fromarray(photo).save(folder / "images" / f"{number}.png")
        (folder / "labels" / f"{number}.txt").write_text(" ".join(map(str, [0, *label])))
    keypoints = "kpt_shape: [17, 3]\n" * (model.task == "pose")
    (folder / "data.yaml").write_text(
        f"path: {folder}\ntrain: images\nval: images\nnc: {len(model.names)}\n{keypoints}"
    )
    return folder / "data.yaml"


@pytest.mark.parametrize("name", MODELS[:5])
def test_val_scores_the_same_detections(name, tmp_path):
    model = noisy_model(name)
    arguments = {
        "data": write_dataset(tmp_path, model),
        "imgsz": 256,
        "conf": 0.1,
        "max_det": 30,
        "workers": 0,
    }
    arguments |= {"plots": False, "project": tmp_path, "save_txt": True, "save_conf": True}
    with patch("ultralytics.data.utils.check_font"):  # It would download one.
        with upstream():
            expected = model.val(name="theirs", **arguments).results_dict
        with without_upstream():
            assert accelerate(model).val(name="ours", **arguments).results_dict == pytest.approx(expected)
    for file in ("0.txt", "1.txt"):
        ours, theirs = (
            np.float32((tmp_path / run / "labels" / file).read_text().split()) for run in ("ours", "theirs")
        )
        assert len(theirs) > 30
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_a_copy_stays_accelerated_and_other_models_are_untouched():
    other, model = noisy_model("yolov8n"), copy.deepcopy(accelerate(noisy_model("yolov8n")))
    with without_upstream():
        model.predict(PHOTO, imgsz=64, verbose=False)
        with pytest.raises(AssertionError, match="NMS was called"):
            other.predict(PHOTO, imgsz=64, verbose=False)


def test_a_classifier_is_refused():
    from ultralytics import YOLO

    with pytest.raises(InvalidInput, match="classify"):
        accelerate(YOLO("yolov8n-cls.yaml"))
