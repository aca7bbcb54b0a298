"""method="blend", against a weighted NMS in plain NumPy."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import boxsieve
from boxsieve import Head
from tests.compare import assert_identical
from tests.library import scenes
from tests.library.problems import DTYPES, LAYOUTS, random_problem
from tests.reference_overlap import upright_overlap

POSE = Head("rows", keypoint_count=1, input_size=(100, 100))


def groups(candidates, options):
    """The members of each kept box, best first, among one image's ranked candidates."""
    boxes, classes = candidates.boxes, candidates.classes
    thresholds = np.float32(options.iou_threshold)
    thresholds = thresholds[classes] if thresholds.ndim else np.full(len(classes), thresholds)
    left, found, kept_of_class = np.arange(len(boxes)), [], Counter()
    while len(left) and len(found) != options.max_detections:
        best, left = left[0], left[1:]
        if kept_of_class[classes[best]] == options.max_per_class:
            continue
        kept_of_class[classes[best]] += 1
        joins = upright_overlap(boxes[best], boxes[left], options.overlap) > thresholds[left]
        joins &= options.class_agnostic | (classes[left] == classes[best])
        found.append(np.array([best, *left[joins]]))
        left = left[~joins]
    return found


def weighted_mean(values, scores, members):
    weighing = members[scores[members] > 0]
    if not len(weighing):
        return values[members[0]]
    weights = np.minimum(scores[weighing], np.float32(3e38)).astype("f8")
    # A running sum adds in order, as the contract does.
    return (np.cumsum(values[weighing].T * weights, axis=-1)[..., -1] / np.cumsum(weights)[-1]).T


@np.errstate(all="ignore")
def check(postprocess, inputs, head, options):
    """Returns how many candidates were blended into another."""
    unlimited = {"max_detections": None, "max_per_class": None}
    every = boxsieve.postprocess(inputs, head, replace(options, method="none", **unlimited))
    expected = boxsieve.postprocess(inputs, head, replace(options, method="greedy"))
    blended_count = 0
    for image, candidates in enumerate(every):
        for slot, members in enumerate(groups(candidates, options)):
            blended_count += len(members) - 1
            expected.boxes[image, slot] = weighted_mean(candidates.boxes, candidates.scores, members)
            expected.keypoints[image, slot] = weighted_mean(candidates.keypoints, candidates.scores, members)
    assert_identical(postprocess(inputs, head, replace(options, method="blend")), expected)
    return blended_count


@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_heads_and_options(postprocess, device, layout):
    blended_count = 0
    for seed in range(40 if device == "cpu" else 6):
        problem = random_problem(layout, seed, DTYPES[seed % len(DTYPES)])
        if problem.head.box_format != "cxcywhr":
            blended_count += check(postprocess, problem.inputs, problem.head, problem.options)
    assert blended_count > 0


@pytest.mark.parametrize("max_detections", [None, 5])
def test_a_scene_that_needs_the_grid(postprocess, max_detections):
    rows = scenes.as_rows(*scenes.large_scene(scenes.spread, 2_500))
    options = boxsieve.Options(score_threshold=0, iou_threshold=0.1, max_detections=max_detections)
    assert check(postprocess, rows, "rows", options) > 0


def pose_rows(*rows):
    """Each is a box, a score and a keypoint, of class 0."""
    return np.float32([[[*box, score, 0, *keypoint] for box, score, keypoint in rows]])


def test_members_below_the_last_kept_box_count_and_the_input_is_left_alone(postprocess):
    rows = pose_rows(
        ([0, 0, 20, 20], 0.75, [4, 4, 1]),
        ([50, 50, 60, 60], 0.5, [0, 0, 0]),
        ([4, 0, 24, 20], 0.25, [8, 0, 0]),
    )
    before = rows.copy()
    found = postprocess(rows, POSE, method="blend", score_threshold=0, max_detections=1)
    assert found[0].boxes.tolist() == [[1, 0, 21, 20]]
    assert found[0].keypoints.tolist() == [[[5, 3, 0.75]]]
    assert (found[0].scores.tolist(), found.truncated.tolist()) == ([0.75], [True])
    assert found[0].extras.tolist() == [[4, 4, 1]]
    np.testing.assert_array_equal(rows, before)


def test_the_mean_is_taken_before_clipping_to_the_photo(postprocess):
    rows = pose_rows(([2, 0, 42, 20], 0.5, [6, 0, 1]), ([-4, 0, 36, 20], 0.5, [-2, 0, 1]))
    (found,) = postprocess(rows, POSE, method="blend", image_sizes=[(200, 200)])
    assert found.boxes.tolist() == [[0, 0, 78, 40]]
    assert found.keypoints.tolist() == [[[4, 0, 1]]]


def test_a_postprocessor_blends_without_waiting_on_cuda(small_tuning):
    import cupy

    rows = scenes.as_rows(*scenes.large_scene(scenes.piles, 300))
    options = boxsieve.Options(method="blend", max_detections=20)
    postprocessor = boxsieve.Postprocessor(cupy.zeros(rows.shape, rows.dtype), "rows", options)
    assert_identical(postprocessor(cupy.asarray(rows)), boxsieve.postprocess(rows, "rows", options))
