"""The overlap of rotated boxes, against shapely."""

import itertools

import numpy as np
import pytest

import boxsieve
from tests import reference
from tests.compare import assert_identical, assert_same_bits
from tests.library import scenes
from tests.pitfalls import ROTATED_ROWS, rotated_overlap
from tests.reference_overlap import rotated_overlap as shapely_overlap


def random_pairs(count, seed=0):
    return np.random.default_rng(seed).uniform([0, 0, 2, 2, -7], [30, 30, 50, 50, 7], (count, 2, 5))


def degenerate_pairs():
    """A 20 x 10 box at several angles, and others that share its edges, corners or centre, or almost do."""
    quarter = np.pi / 2
    others = [  # Along, across, width, height, turn.
        *[
            (0, 0, 20, 10, turn)
            for turn in (0, 1e-7, 1e-5, 1e-3, quarter, 2 * quarter, -2 * quarter, 4 * quarter)
        ],
        (0, 0, 10, 20, quarter),
        (5, 0, 20, 10, 0),
        (5, 0, 10, 10, 2 * quarter),
        (5, 2.5, 10, 5, 0),
        (20, 0, 20, 10, 0),
        (0, 10, 20, 10, 2 * quarter),
        (20, 10, 20, 10, 0),
        (1e-5, 1e-5, 20, 10, 0),
        (0, 0, 2, 1, 0.7),
        (0, 0, 200, 100, 0.7),
        (0, 0, 50**0.5, 50**0.5, quarter / 2),
        (15, 0, 50**0.5, 50**0.5, quarter / 2),
        (0, 0, 500, 0.1, 1),
        (0, 0, 0, 10, 0),
        (0, 0, 0, 0, 1),
        (0, 0, -20, 10, 0),
        (0, 0, -20, -10, 0),
    ]
    pairs = []
    for angle, (along, across, width, height, turn) in itertools.product(
        (0, quarter / 2, quarter, -0.3), others
    ):
        centre = complex(along, across) * np.exp(1j * angle)
        pairs.append([[0, 0, 20, 10, angle], [centre.real, centre.imag, width, height, angle + turn]])
    return np.array(pairs)


PAIRS = {
    "random": random_pairs(150),
    "degenerate": degenerate_pairs(),
    "degenerate, swapped": degenerate_pairs()[:, ::-1],
    "far from the origin": np.add(random_pairs(40, 1), [1e6, -1e6, 0, 0, 0]),
    "small": random_pairs(40, 2) * [1e-3, 1e-3, 1e-3, 1e-3, 1],
    "large": random_pairs(40, 3) * [1e4, 1e4, 1e4, 1e4, 1],
    "many turns": random_pairs(40, 4) * [1, 1, 1, 1, 100],
}


@pytest.mark.parametrize("overlap", ["iou", "ios"])
@pytest.mark.parametrize("kind", PAIRS)
def test_overlap_agrees_with_shapely(postprocess, kind, overlap):
    pairs = PAIRS[kind].astype(np.float32)
    measured = rotated_overlap(postprocess, pairs, overlap)
    expected = [shapely_overlap(first, second[None], overlap)[0] for first, second in pairs]
    np.testing.assert_allclose(measured, expected, rtol=0, atol=2e-5)
    assert_same_bits(measured, rotated_overlap(boxsieve.postprocess, pairs, overlap))


@pytest.mark.parametrize("overlap", ["iou", "ios"])
def test_a_threshold_of_one_keeps_even_identical_boxes(postprocess, overlap):
    rows = np.dstack([random_pairs(60)[:, [0, 0]], np.ones((60, 2))]).astype("f4")
    assert (
        postprocess(rows, ROTATED_ROWS, iou_threshold=1, overlap=overlap, max_detections=2).counts == 2
    ).all()


def test_a_non_finite_angle_is_invalid_and_a_huge_one_is_not(postprocess):
    rows = np.float32([[[0, 0, 4, 2, angle, 0.9] for angle in (np.nan, np.inf, 3e38)]])
    found = postprocess(rows, ROTATED_ROWS)[0]
    assert (found.indices.tolist(), found.invalid_count) == ([2], 2)


@pytest.mark.parametrize("limit", [300, None])
def test_a_large_scene_of_long_boxes(postprocess, limit):
    """A box reaches far beyond its unrotated extent, which a grid must allow for."""
    random = np.random.default_rng(5)
    boxes = random.uniform([0, 0, 60, 4, -4], [900, 900, 120, 12, 4], (2_500, 5))
    rows = np.column_stack([boxes, scenes.tied_scores(random, len(boxes))]).astype("f4")[None]
    options = {"iou_threshold": 0.05, "score_threshold": 0, "max_detections": limit}
    assert_identical(
        postprocess(rows, ROTATED_ROWS, **options), reference.postprocess(rows, ROTATED_ROWS, **options)
    )
