"""Trained dense detectors' outputs, and the check against the detections of each model's own code."""

from functools import cache
from pathlib import Path

import numpy as np

from boxsieve import Head, Options
from tests.compare import host_array

FAMILIES = ("yunet", "retinaface", "picodet", "centerface", "blazeface")


@cache
def load(family):
    with np.load(Path(__file__).parent / "data" / "dense" / f"{family}.npz") as archive:
        return dict(archive)


def call_of(family):
    """The outputs by name and in the runtime's order, the head, and the reference's options."""
    stored = load(family)
    options = Options(**{name: stored[name].item() for name in ("score_threshold", "iou_threshold")})
    outputs = {name: stored[name] for name in stored["output_names"].tolist()}
    return outputs, Head(family, input_size=stored["input_hw"].tolist()), options


def check(found, family):
    stored, (image,) = load(family), found
    np.testing.assert_array_equal(host_array(image.classes), stored["want_classes"])
    np.testing.assert_allclose(host_array(image.scores), stored["want_scores"], rtol=0, atol=1e-5)
    np.testing.assert_allclose(host_array(image.boxes), stored["want_boxes"], rtol=0, atol=1e-3)
    np.testing.assert_allclose(
        host_array(image.keypoints)[..., :2], stored["want_keypoints"], rtol=0, atol=1e-3
    )
