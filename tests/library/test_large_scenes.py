"""Scenes that go through several chunks, strips or grid cells."""

from functools import cache

import numpy as np
import pytest

import boxsieve
from boxsieve.running.cuda import tuning
from tests import reference
from tests.compare import assert_identical
from tests.devices import EMULATED
from tests.library import scenes
from tests.library.scenes import as_rows, large_scene

# Every device shares one answer of the reference, which is the slow part.
BOX_COUNT = 2_500 if EMULATED else 6_000


def boxes_to_cross_every_tile():
    return 1_100 if tuning.ACTIVE is tuning.SMALLEST else BOX_COUNT


@cache
def solved(scene, count, class_count, options):
    rows = as_rows(*large_scene(scene, count), np.arange(count) % class_count)
    return rows, reference.postprocess(rows, "rows", options)


def check(postprocess, scene, count, class_count=1, **fields):
    options = boxsieve.Options(**{"max_detections": None} | fields)
    rows, expected = solved(scene, count, class_count, options)
    assert_identical(postprocess(rows, "rows", options), expected)


@pytest.mark.parametrize("scene", [*scenes.LARGE_SCENES, scenes.segments, scenes.crossing_segments])
def test_without_a_limit(postprocess, scene):
    check(postprocess, scene, boxes_to_cross_every_tile())


@pytest.mark.parametrize("threshold", [0, 1])
@pytest.mark.parametrize(
    "scene", [scenes.spread, scenes.disjoint, scenes.one_covering_box, scenes.three_decades]
)
def test_at_the_ends_of_the_threshold(postprocess, scene, threshold):
    check(postprocess, scene, boxes_to_cross_every_tile(), iou_threshold=threshold)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"overlap": "ios"},
        {"overlap": "diou", "iou_threshold": 0.2},
        {"iou_threshold": (0.9, 0, 0.3), "class_agnostic": True},
        {"max_per_class": 400},
        {"max_per_class": 400, "class_agnostic": True, "iou_threshold": 0.1},
        {"max_candidates": 2_100},
        {"max_detections": 1_500},
        {"method": "none"},
    ],
    ids=str,
)
def test_options_on_boxes_of_mixed_sizes(postprocess, fields):
    check(postprocess, scenes.three_decades, BOX_COUNT, class_count=3, **fields)


@pytest.mark.parametrize("limit", [4_096, 4_097])
def test_limits_around_the_most_that_one_block_keeps(postprocess, limit):
    check(postprocess, scenes.three_decades, 4_700, class_count=3, max_detections=limit)


@pytest.mark.parametrize("scene", [scenes.spread, scenes.piles, scenes.chain, scenes.points])
@pytest.mark.parametrize(
    ("count", "fields"),
    [
        *((count, {}) for count in (128, 129, 2_048)),
        (2_049, {"max_detections": 4_000}),
        *((700, {"max_detections": 32, "max_candidates": most}) for most in (1, 120, 128, 256, 257)),
    ],
    ids=str,
)
def test_around_the_candidates_that_a_gpu_relates_at_once(postprocess, scene, count, fields):
    check(postprocess, scene, count, **fields)


def test_soft_suppression_of_more_candidates_than_a_block_holds(postprocess):
    check(postprocess, scenes.piles, 4_500, method="soft_linear", max_detections=40)


def test_images_of_very_different_sizes_in_one_batch(postprocess):
    count = min(boxes_to_cross_every_tile(), 2_500)
    batch = np.concatenate([as_rows(*large_scene(scene, count)) for scene in scenes.LARGE_SCENES[:4]])
    batch[1, 3:, 4] = batch[2, :, 4] = 0
    expected = reference.postprocess(batch, "rows", max_detections=None)
    assert_identical(postprocess(batch, "rows", max_detections=None), expected)


@pytest.mark.parametrize("scores", ["equal", "one ulp apart", "both signs"])
def test_a_limited_call_that_needs_every_chunk(postprocess, scores):
    count, random = 9_000, np.random.default_rng(3)
    values = {
        "equal": np.ones(count),
        "one ulp apart": 1 + random.permutation(count) * 2.0**-23,
        "both signs": random.normal(size=count) * 10 ** random.uniform(-20, 20, count),
    }[scores].astype("f4")
    boxes = np.tile([0.0, 0, 10, 10], (count, 1))
    survivors = np.argsort(-values, kind="stable")[np.r_[0:count:431, count - 1]]
    boxes[survivors] += 20 * np.arange(len(survivors))[:, None]
    found = postprocess(as_rows(boxes, values), "rows", score_threshold=-np.inf)[0]
    assert (found.indices.tolist(), found.truncated) == (survivors.tolist(), False)


@pytest.mark.parametrize(
    "scene", [scenes.spread, scenes.piles, scenes.three_decades, scenes.one_covering_box]
)
@pytest.mark.parametrize("device", ["cpu"] if EMULATED else ["cpu", "cuda"])
def test_a_hundred_thousand_boxes_obey_the_greedy_rule(scene, device):
    """Too many for the reference, so check a sample: a box stays unless a better kept box overlaps it."""
    boxes, scores = large_scene(scene, 100_000)
    kept = boxsieve.ops.nms(boxes, scores, 0.45, device="cpu")
    rank = np.argsort(np.argsort(-scores, kind="stable"))
    kept_boxes, kept_ranks = boxes[kept], rank[kept]
    assert (np.diff(kept_ranks) > 0).all()
    for row in range(0, len(boxes), 997):
        better = kept_boxes[: np.searchsorted(kept_ranks, rank[row])]
        assert (row in kept) != (reference.upright_overlap(boxes[row], better) > np.float32(0.45)).any()
    if device == "cuda":
        np.testing.assert_array_equal(boxsieve.ops.nms(boxes, scores, 0.45, device="cuda"), kept)


@pytest.mark.parametrize("far_edge", [1e19, 1e21])
def test_a_very_long_box_still_covers_its_near_end(postprocess, far_edge):
    apart = [[2e13 * i, -3e13, 2e13 * i + 1e13, -2e13, 0.8, 0] for i in range(300)]
    rows = np.array([[[-500, 0, far_edge, 100, 0.9, 0], *apart, [-300, 10, -290, 20, 0.5, 0]]], "f4")
    assert postprocess(rows, "rows", overlap="ios", max_detections=None).counts.tolist() == [301]


@pytest.mark.parametrize("score_threshold", [0, -1])
def test_scores_that_decay_past_the_least_normal_float_become_zero(postprocess, score_threshold):
    draw = np.random.default_rng(0)
    rows = as_rows((draw.random((100, 4)) + np.array([0, 0, 100, 100])).astype("f4"), draw.random(100, "f4"))
    options = boxsieve.Options(method="soft_gaussian", score_threshold=score_threshold)
    found = postprocess(rows, "rows", options)
    assert_identical(found, boxsieve.postprocess(rows, "rows", options, device="cpu"))
    assert found.indices.tolist() == reference.postprocess(rows, "rows", options).indices.tolist()
    assert 2.0**-126 <= found.scores[found.scores > 0].min() < 1e-36
