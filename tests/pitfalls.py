"""Faults that users of other NMS code have met, each as a check of a callable like `boxsieve.postprocess`.

Run every function of `CHECKS` with the callable. `CROWD_CHECKS` also take a number of boxes, from
`crowd_size`; `a_batch_is_whole_or_an_error` needs a callable with a deadline.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from boxsieve import Head, InvalidInput
from tests import reference
from tests.compare import FIELDS, assert_identical, assert_same_image
from tests.devices import is_emulated
from tests.frames import random_rows

ROTATED_ROWS = Head("rows", box_format="cxcywhr", score_index=5, id_index=-1)
_UNLIMITED = {"iou_threshold": 0.5, "max_detections": None}


def crowd_size(device):
    return 20_000 if is_emulated(device) else 400_000


def _run(postprocess, rows, dtype=np.float32, **options):
    """One image of rows x1, y1, x2, y2, score, class."""
    return postprocess(np.array([rows], dtype), "rows", **_UNLIMITED | options)[0]


def _kept(postprocess, rows, dtype=np.float32, **options):
    """The kept rows, with no limit and with one to spare, since the two take different kernels."""
    kept = _run(postprocess, rows, dtype, **options).indices.tolist()
    assert _run(postprocess, rows, dtype, max_detections=300, **options).indices.tolist() == kept
    return kept


def rotated_overlap(postprocess, pairs, overlap="iou"):
    """The overlap of each pair of boxes [P, 2, 5], read from what linear soft-NMS leaves of a score of 1."""
    rows = np.dstack([pairs, np.ones((len(pairs), 2))]).astype(np.float32)
    options = {"method": "soft_linear", "iou_threshold": 0, "score_threshold": -1, "max_detections": 2}
    found = postprocess(rows, ROTATED_ROWS, overlap=overlap, **options)
    assert (found.counts == 2).all()
    return 1 - found.scores[:, 1]


def arithmetic_is_not_in_the_storage_type(postprocess):
    assert _kept(postprocess, [[0, 0, 400, 400, 0.9, 0], [8, 8, 408, 408, 0.8, 0]], np.float16) == [0]


def class_is_not_encoded_in_coordinates(postprocess):
    rows = [[0, 0, 4, 4, 0.9, 1200], [0, 0, 4, 4, 0.8, 1200], [1e5, 1e5, 100010, 100010, 0.7, 0]]
    assert _kept(postprocess, rows) == [0, 2]


def a_suppressed_box_suppresses_nothing(postprocess):
    rows = [[0, 0, 10, 10, 0.9, 0], [3, 0, 13, 10, 0.8, 0], [6, 0, 16, 10, 0.7, 0]]
    assert _kept(postprocess, rows) == [0, 2]


def equal_scores_have_an_order(postprocess):
    assert _kept(postprocess, [[5, 5, 25, 25, 0.7, 0]] * 2) == [0]


def one_bad_row_spoils_nothing_else(postprocess):
    rows = [[0, 0, 10, 10, 0.9, 0], [1, 0, 11, 10, 0.8, 0], [np.nan, 0, 5, 5, 0.6, 1]]
    assert _kept(postprocess, rows) == [0]
    found = _run(postprocess, rows)
    assert (found.valid_count, found.invalid_count) == (2, 1)


def shapes_and_types_do_not_depend_on_the_data(postprocess):
    three = np.zeros((3, 2, 6), np.float32)
    three[1, 1] = [0, 0, 10, 10, 0.9, 0]
    for rows, counts in ((three, [0, 1, 0]), (three[:, :0], [0, 0, 0]), (three[:0], [])):
        for limit in (300, None):
            found = postprocess(rows, "rows", max_detections=limit)
            assert found.counts.tolist() == counts
            assert found.boxes.shape == (len(counts), limit or max(counts, default=0), 4)
            assert [getattr(found, name).ndim for name in FIELDS] == [1, 3, 2, 2, 2, 3, 4, 1, 1, 1]
            assert_identical(found, reference.postprocess(rows, "rows", max_detections=limit))


def an_overlap_equal_to_the_threshold_stays(postprocess):
    assert _kept(postprocess, [[0, 0, 4, 2, 0.9, 0], [0, 0, 2, 2, 0.8, 0]]) == [0, 1]


def no_score_is_a_sentinel(postprocess):
    rows = [[0, 0, 10, 10, -1, 0], [1, 0, 11, 10, -3, 0], [50, 50, 60, 60, -2, 0]]
    assert _kept(postprocess, rows, score_threshold=-np.inf) == [0, 2]


def there_is_no_silent_candidate_cap(postprocess):
    assert _kept(postprocess, [[0, 0, 10, 10, 0.9, 0]] * 5000 + [[50, 50, 60, 60, 0.5, 0]]) == [0, 5000]


def images_of_a_batch_do_not_affect_each_other(postprocess):
    batch = random_rows(4, 200)
    together, expected = postprocess(batch, "rows"), reference.postprocess(batch, "rows")
    assert_identical(together, expected)
    order = [2, 0, 3, 1]
    for image, found in zip(order, postprocess(batch[order], "rows"), strict=True):
        assert_same_image(found, expected[image])
    with ThreadPoolExecutor(4) as threads:
        for mapper in (map, threads.map):
            for image, found in enumerate(mapper(lambda rows: postprocess(rows[None], "rows"), batch)):
                assert_same_image(found[0], expected[image])


def strides_are_honoured(postprocess):
    rows = random_rows(2, 200)
    expected = reference.postprocess({"boxes": rows[..., :4], "scores": rows[..., 4:5]}, "boxes_scores")
    for table in (rows, np.asfortranarray(rows)):
        assert_identical(
            postprocess({"boxes": table[..., :4], "scores": table[..., 4:5]}, "boxes_scores"), expected
        )


def a_wrong_layout_is_refused(postprocess):
    for shape, cure in (((1, 25200, 85), "yolov5"), ((1, 56, 2100), "class_count")):
        with pytest.raises(InvalidInput, match=cure):
            postprocess(np.zeros(shape, np.float32), "yolov8")


def full_size_frames_are_served(postprocess):
    eight, five = np.zeros((2, 84, 8400), np.float32), np.zeros((1, 25200, 85), np.float32)
    eight[1, [2, 3, 83], 8399] = five[0, 25199, [2, 3, 4, 84]] = 1
    for output, layout, rows in ((eight, "yolov8", [[], [8399]]), (five, "yolov5", [[25199]])):
        found = postprocess(output, layout)
        assert [image.indices.tolist() for image in found] == rows
        assert found[-1].classes.tolist() == [79]


def _rotated_pair(postprocess, pair, expected):
    pair = np.array(pair) * [1, 1, 1, 1, np.pi / 180]
    assert rotated_overlap(postprocess, pair[None])[0] == pytest.approx(expected, abs=1e-5)
    rows = np.column_stack([pair, [0.9, 0.8]]).astype(np.float32)[None]
    for threshold in (expected - 1e-3, min(expected + 1e-3, 1)):
        kept = postprocess(rows, ROTATED_ROWS, iou_threshold=threshold)[0].indices.tolist()
        assert kept == ([0] if threshold < expected else [0, 1])


def rotated_boxes_that_share_their_edges_overlap_fully(postprocess):
    _rotated_pair(postprocess, [[16, 298, 264, 125, -17], [16, 298, 264, 125, 163]], 1)


def rotated_boxes_are_not_compared_by_their_hulls(postprocess):
    _rotated_pair(postprocess, [[50, 50, 100, 4, 45], [50, 50, 100, 4, -45]], 16 / 784)


def a_crowd_of_disjoint_boxes_is_kept_in_order(postprocess, box_count):
    y, x = np.divmod(np.arange(box_count), 700) * np.array([[12], [12]])
    found = _run(postprocess, np.column_stack([x, y, x + 10, y + 10, np.linspace(1, 0.5, box_count), 0 * x]))
    np.testing.assert_array_equal(found.indices, np.arange(box_count))
    assert (found.valid_count, found.truncated) == (box_count, False)


def a_crowd_of_copies_leaves_one(postprocess, box_count):
    found = _run(postprocess, np.tile([0, 0, 10, 10, 0.9, 0], (box_count, 1)))
    assert (found.indices.tolist(), found.valid_count) == ([0], box_count)


def a_batch_is_whole_or_an_error(postprocess, deadline_error):
    """For a callable whose deadline may expire inside the batch. Returns whether it answered."""
    batch = random_rows(64, 200)
    try:
        found = postprocess(batch, "rows")
    except deadline_error:
        return False
    assert_identical(found, reference.postprocess(batch, "rows"))
    return True


CHECKS = (
    arithmetic_is_not_in_the_storage_type,
    class_is_not_encoded_in_coordinates,
    a_suppressed_box_suppresses_nothing,
    equal_scores_have_an_order,
    one_bad_row_spoils_nothing_else,
    shapes_and_types_do_not_depend_on_the_data,
    an_overlap_equal_to_the_threshold_stays,
    no_score_is_a_sentinel,
    there_is_no_silent_candidate_cap,
    images_of_a_batch_do_not_affect_each_other,
    strides_are_honoured,
    a_wrong_layout_is_refused,
    full_size_frames_are_served,
    rotated_boxes_that_share_their_edges_overlap_fully,
    rotated_boxes_are_not_compared_by_their_hulls,
)
CROWD_CHECKS = (a_crowd_of_disjoint_boxes_is_kept_in_order, a_crowd_of_copies_leaves_one)
