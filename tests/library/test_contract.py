"""The result contract, clause by clause, on inputs small enough to work out on paper."""

import numpy as np
import pytest

from boxsieve import Head, Options

NAN, INF = np.nan, np.inf
A, NEAR_A, B, C = [0, 0, 10, 10], [0, 0, 10, 8], [20, 0, 30, 10], [40, 0, 50, 10]


@pytest.fixture
def rows(postprocess):
    """Runs one image of (box, score, id) triples."""

    def run(*triples, head="rows", **options):
        return postprocess(np.float32([[[*box, *rest] for box, *rest in triples]]), head, **options)[0]

    return run


@pytest.fixture
def columns(postprocess):
    """Runs one image of boxes with a score per class."""

    def run(boxes, scores, head="boxes_scores", **options):
        return postprocess({"boxes": np.float32([boxes]), "scores": np.float32([scores])}, head, **options)[0]

    return run


def pairs(found):
    return list(zip(found.indices.tolist(), found.classes.tolist(), strict=True))


def test_the_score_threshold_is_strict_and_float32(rows):
    tenth = np.float32(0.1)  # Above the float64 0.1.
    assert rows((A, tenth, 0), (B, np.nextafter(tenth, 1), 0), score_threshold=0.1).indices.tolist() == [1]


def test_float64_is_narrowed_before_anything_is_compared(postprocess):
    output = np.array([[[*A, 0.5, 0], [*B, 0.5 + 1e-12, 0], [*C, 0.25 + 1e-12, 0], [0, 0, 1e300, 1, 0.9, 0]]])
    found = postprocess(output, "rows")[0]
    assert (found.indices.tolist(), found.invalid_count) == ([0, 1], 1)


def test_the_lowest_class_wins_a_tie(columns):
    assert pairs(columns([A], [[0.3, 0.8, 0.8]])) == [(0, 1)]


def test_rank_is_by_score_then_row_then_class(columns):
    found = columns([A, B], [[0.5, 0.5], [0.5, 0.9]], multi_label=True)
    assert pairs(found) == [(1, 1), (0, 0), (0, 1), (1, 0)]


def test_the_best_class_is_chosen_before_classes_and_thresholds_apply(columns):
    assert pairs(columns([A], [[0.9, 0.8]], classes=[1])) == []
    assert pairs(columns([A], [[0.9, 0.8]], score_threshold=[0.95, 0.1])) == []
    assert pairs(columns([A], [[0.9, 0.8]], classes=[1], multi_label=True)) == [(0, 1)]


def test_the_background_goes_before_the_best_class_is_chosen_and_renumbers_nothing(columns):
    assert pairs(columns([A], [[0.9, 0.3, 0.4]], Head("boxes_scores", background_class=0))) == [(0, 2)]


@pytest.mark.parametrize("method", ["greedy", "none", "soft_gaussian", "soft_linear"])
def test_negative_zero_ties_with_zero_and_comes_back_as_zero(rows, method):
    found = rows((A, -0.0, 0), (B, 0.0, 0), (C, -0.0, 0), score_threshold=-1, method=method)
    assert found.indices.tolist() == [0, 1, 2]
    assert not np.signbit(found.scores).any()


def test_an_infinite_score_is_ordinary(rows):
    found = rows((A, 3e38, 0), (B, INF, 0), (C, -INF, 0), score_threshold=-INF)
    assert (found.indices.tolist(), found.invalid_count) == ([1, 0], 0)


@pytest.mark.parametrize("overlap", ["iou", "ios", "diou"])
@pytest.mark.parametrize("empty", [[5, 5, 5, 9], [5, 5, 9, 5], [9, 9, 1, 1], [9, 1, 1, 9]], ids=str)
def test_a_box_without_positive_sides_overlaps_nothing(rows, empty, overlap):
    found = rows((empty, 0.9, 0), (A, 0.8, 0), (empty, 0.7, 0), iou_threshold=0, overlap=overlap)
    assert found.boxes.tolist() == [empty, A, empty]


def test_neighbouring_large_class_numbers_stay_apart(rows):
    found = rows((A, 0.9, 2**24), (A, 0.8, 2**24 - 1), (A, 0.7, 0), (A, 0.6, 2**16), (A, 0.5, 2**24))
    assert found.classes.tolist() == [2**24, 2**24 - 1, 0, 2**16]


def test_a_nan_in_any_score_column_drops_the_row_once(columns):
    head = Head("boxes_scores", background_class=0)
    scores = [[NAN, 0.9, 0.9], [0, 0.9, NAN], [NAN, NAN, NAN], [0, 0.5, 0]]
    found = columns([A] * 4, scores, head, multi_label=True, classes=[1])
    assert (pairs(found), found.valid_count, found.invalid_count) == ([(3, 1)], 1, 3)


def test_a_bad_box_counts_only_if_its_row_passes(columns):
    bad = [0, 0, INF, 5]
    found = columns([bad, bad, A], [[0.9, 0.9], [0.1, 0.1], [0.5, 0]], multi_label=True)
    assert (pairs(found), found.valid_count, found.invalid_count) == ([(2, 0)], 1, 1)


def test_with_a_box_per_class_only_passing_candidates_spoil_their_row(columns):
    bad = [NAN, 0, 5, 5]
    found = columns([[A, bad], [B, bad]], [[0.9, 0.8], [0.7, 0.1]], multi_label=True)
    assert (pairs(found), found.valid_count, found.invalid_count) == ([(1, 0)], 1, 1)


def test_a_nan_made_by_a_product_or_an_activation_is_invalid(postprocess, columns):
    output = np.float32([[[*A, 0, 0.5, INF], [*A, INF, 0, 0.5], [*A, NAN, 0, 0]]])
    found = postprocess(output, Head("yolov5", class_count=2))[0]
    assert (len(found), found.invalid_count) == (0, 3)
    found = columns(
        [A, B, C], [[INF, 0], [-INF, -INF], [-INF, 0]], Head("boxes_scores", activation="softmax")
    )
    assert (pairs(found), found.scores.tolist(), found.invalid_count) == ([(2, 1)], [1], 2)


def test_a_box_that_overflows_while_decoding_is_invalid(rows):
    found = rows(([3e38, 0, 3e38, 1], 0.9, 0), head=Head("rows", box_format="xywh"))
    assert (len(found), found.invalid_count) == (0, 1)


def test_ids_are_truncated_and_a_negative_one_is_padding(rows):
    found = rows((A, 0.9, 1.9), (A, 0.8, 1.2), (B, NAN, -1), (C, 0.9, -0.5), (C, 0.5, -0.0))
    assert (pairs(found), found.valid_count, found.invalid_count) == ([(0, 1), (4, 0)], 3, 0)


@pytest.mark.parametrize(
    ("bad_id", "settings"),
    [
        (NAN, {}),
        (INF, {}),
        (2**31, {}),
        (2, {"head": Head("rows", class_count=2)}),
        (2, {"score_threshold": [0.1, 0.1]}),
        (2, {"iou_threshold": [0.5, 0.5]}),
    ],
)
def test_an_id_that_is_no_class_makes_its_row_invalid(rows, bad_id, settings):
    found = rows((A, 0.9, bad_id), (B, 0.8, 1), **settings)
    assert (pairs(found), found.valid_count, found.invalid_count) == ([(1, 1)], 1, 1)


@pytest.mark.parametrize(
    ("options", "kept", "truncated"),
    [
        ({"max_detections": 3}, [0, 1], False),
        ({"max_detections": 2}, [0, 1], True),  # The candidate below would have been suppressed.
        ({"max_detections": 0}, [], True),
        ({"max_detections": 3, "method": "none"}, [0, 1, 2], False),
        ({"max_candidates": 3}, [0, 1], False),
        ({"max_candidates": 2}, [0, 1], True),
        ({"max_candidates": 0}, [], True),
        ({"max_per_class": 1}, [0], False),
        ({"max_per_class": 0}, [], False),
        ({"max_detections": 1, "max_per_class": 1}, [0], True),
        ({"max_detections": 1, "max_per_class": 1, "method": "soft_linear"}, [0], False),  # None is live.
        ({"max_detections": 2, "method": "soft_linear"}, [0, 1], False),  # It decayed below the threshold.
        ({"max_detections": 2, "method": "soft_linear", "score_threshold": 0.1}, [0, 1], True),
    ],
    ids=str,
)
def test_limits_and_truncated(rows, options, kept, truncated):
    found = rows((A, 0.9, 0), (B, 0.8, 0), (NEAR_A, 0.7, 0), **options)
    assert (found.indices.tolist(), found.truncated, found.valid_count) == (kept, truncated, 3)


@pytest.mark.parametrize("limit", [300, None])
def test_a_box_over_its_class_limit_suppresses_nothing(rows, limit):
    found = rows(
        (A, 0.9, 0), (B, 0.8, 0), (B, 0.7, 1), max_per_class=1, class_agnostic=True, max_detections=limit
    )
    assert found.indices.tolist() == [0, 2]


def test_the_iou_threshold_is_that_of_the_candidate_under_test(rows):
    options = {"iou_threshold": [0.9, 0.5], "class_agnostic": True}
    assert len(rows((A, 0.9, 0), (NEAR_A, 0.8, 1), **options)) == 1
    assert len(rows((A, 0.9, 1), (NEAR_A, 0.8, 0), **options)) == 2


@pytest.mark.parametrize(("overlap", "value"), [("iou", 0.25), ("ios", 1), ("diou", 0.25 - 12.5 / 200)])
def test_each_overlap_measure(rows, overlap, value):
    found = rows(
        (A, 1, 0),
        ([0, 0, 5, 5], 1, 0),
        method="soft_linear",
        overlap=overlap,
        iou_threshold=0,
        score_threshold=-1,
    )
    assert found.scores.tolist() == [1, 1 - value]


def test_gaussian_decay_reorders_and_ignores_the_iou_threshold(rows):
    found = rows((A, 1, 0), (NEAR_A, 0.9, 0), (B, 0.6, 0), method="soft_gaussian", sigma=0.8, iou_threshold=1)
    assert found.indices.tolist() == [0, 2, 1]
    np.testing.assert_allclose(found.scores, [1, 0.6, 0.9 * np.exp(-0.8)], rtol=1e-6)


def test_a_negative_distance_overlap_decays_nothing(rows):
    found = rows((A, 1, 0), ([9, 9, 19, 19], 0.5, 0), method="soft_gaussian", overlap="diou")
    assert found.scores.tolist() == [1, 0.5]


def test_decayed_scores_tie_by_row(rows):
    found = rows((B, 0.375, 0), ([0, 0, 10, 5], 0.75, 0), (A, 1, 0), (C, 0.375, 0), method="soft_linear")
    assert found.indices.tolist() == [2, 0, 1, 3]


def test_keywords_override_options(rows):
    options = Options(score_threshold=0.85, iou_threshold=0.9)
    assert len(rows((A, 0.9, 0), (NEAR_A, 0.8, 0), options=options)) == 1
    assert len(rows((A, 0.9, 0), (NEAR_A, 0.8, 0), options=options, score_threshold=0.5)) == 2
