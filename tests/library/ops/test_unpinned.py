"""What boxsieve does where a peer's answer depends on its version, its device or its input's size."""

import numpy as np
import pytest

NAN, INF = np.nan, np.inf
A, TOUCHING_A, B, C = [0, 0, 10, 10], [9, 9, 19, 19], [20, 0, 30, 10], [40, 0, 50, 10]


def table(*rows):
    return np.float32([[[label, score, *box] for label, score, box in rows]])


def tvm_kept(ops, *rows, valid_count=None, **arguments):
    positions = np.arange(len(rows), dtype="i4")[None]
    kept, count = ops.non_max_suppression(
        table(*rows), np.int32([valid_count or len(rows)]), positions, **arguments
    )
    return kept[0, : count[0, 0]].tolist()


@pytest.mark.parametrize(("iou_threshold", "kept"), [(0, [0, 2]), (-0.5, [0])])
def test_tvm_compares_strictly_at_thresholds_up_to_zero(ops, iou_threshold, kept):
    assert tvm_kept(ops, (0, 0.9, A), (0, 0.8, TOUCHING_A), (0, 0.7, B), iou_threshold=iou_threshold) == kept


def test_tvm_takes_a_max_output_size_of_zero_as_no_limit(ops):
    assert tvm_kept(ops, (0, 0.9, A), (0, 0.8, B), max_output_size=0) == [0, 1]


def test_tvm_keeps_negative_scores_and_drops_nan(ops):
    assert tvm_kept(ops, (0, NAN, A), (0, -1, A), (0, 0, B), (0, -INF, C)) == [2, 1, 3]


def test_tvm_ids_are_compared_exactly_and_may_be_negative(ops):
    assert tvm_kept(
        ops, (-1, 0.9, A), (-1, 0.8, A), (1.25, 0.7, A), (1.5, 0.6, A), (0, 0.5, A), (-0.0, 0.4, A)
    ) == [0, 2, 3, 4]


def test_tvm_ignores_rows_past_the_valid_count(ops):
    assert tvm_kept(ops, (0, 0.1, A), (0, 0.9, A), valid_count=1) == [0]


def test_tvm_moves_a_kept_row_with_a_negative_id_up_like_any_other(ops):
    data = table((0, 0.9, A), (0, 0.8, A), (-1, 0.7, B))
    out = ops.non_max_suppression(
        data, np.int32([3]), np.int32([[0, 1, 2]]), return_indices=False, invalid_to_bottom=True
    )
    assert out[0].tolist() == [*data[0, [0, 2]].tolist(), [-1] * 6]


def test_box_nms_truncates_ids_and_drops_the_background_even_when_it_is_minus_one(ops):
    data = table((-1, 1, C), (1.25, 0.75, A), (1.5, 0.5, A), (-2, 0.25, A), (0, NAN, B))
    assert ops.box_nms(data, id_index=0)[0, :, 0].tolist() == [1.25, -2, -1, -1, -1]


def test_box_nms_keeps_negative_scores_above_its_threshold(ops):
    assert ops.box_nms(table((0, -3, A), (0, -2, B)), valid_thresh=-5)[0, :, 1].tolist() == [-2, -3]


def test_box_nms_converts_a_box_with_a_negative_first_coordinate(ops):
    assert ops.box_nms(table((0, 1, [-4, 0, 2, 2])), out_format="center")[0, 0, 2:].tolist() == [-1, 1, 6, 2]


def test_argwhere_takes_nan_as_non_zero(ops):
    for dtype in ("f2", "f4", "f8"):
        assert ops.argwhere(np.array([0, NAN, -0.0, -INF], dtype)).tolist() == [[1], [3]]


def test_argwhere_reads_every_bit_of_a_value(ops):
    assert ops.argwhere(np.int64([2**32, 0, -(2**63)])).tolist() == [[0], [2]]
    assert ops.argwhere(np.float64([1e-300, 0, 5e-324])).tolist() == [[0], [2]]
    assert ops.argwhere(np.int32([0, 1]).view("f4")).tolist() == [[1]]


def test_sparse_reshape_is_exact_past_53_bits(ops):
    indices, shape = ops.sparse_reshape(
        np.int64([[2**31 - 1, 2**31 - 3]]), np.int64([2**31] * 2), np.int64([-1])
    )
    assert (indices.tolist(), shape.tolist()) == ([[2**62 - 3]], [2**62])


def test_sparse_reshape_of_int32_may_pass_through_a_64_bit_offset(ops):
    indices, _ = ops.sparse_reshape(np.int32([[10**6 - 1, 7]]), np.int32([10**6] * 2), np.int32([10**4, -1]))
    assert indices.tolist() == [[9999, 99 * 10**6 + 7]]


def test_nms_compares_with_a_float32_threshold(ops):
    assert ops.nms(np.float32([A, [0, 0, 10, 3]]), np.float32([2, 1]), 0.3).tolist() == [0, 1]


def test_nms_ranks_nan_first_whatever_its_sign(ops):
    boxes, scores = np.float32([A, B, C]), np.float32([INF, -NAN, NAN])
    assert ops.nms(boxes, scores, 0.5).tolist() == [1, 2, 0]
    assert ops.batched_nms(boxes, scores, np.int64([0, 1, 0]), 0.5).tolist() == [1, 2, 0]


def test_batched_nms_never_mixes_groups_and_lists_ties_by_row(ops):
    boxes = np.float32([[-9, -9, 1, 1]] * 4)
    assert ops.batched_nms(boxes, np.ones(4, "f4"), np.int64([5, 5 + 2**32, 0, 5]), -1).tolist() == [0, 1, 2]


def test_onnx_nms_without_a_threshold_drops_only_nan(ops):
    kept = ops.onnx_nms(np.float32([[A, B, C]]), np.float32([[[NAN, -INF, 0]]]), 9)
    assert kept[:, 2].tolist() == [2, 1]


def test_combined_nms_lists_ties_by_row_then_class_and_keeps_very_negative_scores(ops):
    boxes, scores, classes, count = ops.combined_nms(
        np.float32([[[A], [B]]]), np.full((1, 2, 2), -3, "f4"), 5, 5, clip_boxes=False
    )
    assert (boxes[0, :4].tolist(), classes.tolist()) == ([A, A, B, B], [[0, 1, 0, 1, 0]])
    assert (scores.tolist(), count.tolist()) == ([[-3, -3, -3, -3, 0]], [4])


def test_combined_nms_drops_a_bad_box_for_its_own_class_only(ops):
    boxes, scores = np.float32([[[A, [NAN, 0, 1, 1]]]]), np.float32([[[2, 1]]])
    assert ops.combined_nms(boxes, scores, 2, 2)[1].tolist() == [[2, 0]]


@pytest.mark.parametrize("bad", [NAN, INF, -INF])
def test_every_operator_drops_a_box_that_is_not_finite(ops, bad):
    boxes, scores = np.float32([[0, 0, bad, 10], A]), np.float32([2, 1])
    assert ops.nms(boxes, scores, 0.5).tolist() == [1]
    assert ops.batched_nms(boxes, scores, np.int64([0, 0]), 0.5).tolist() == [1]
    assert ops.onnx_nms(boxes[None], scores[None, None], 9).tolist() == [[0, 0, 1]]
    assert ops.combined_nms(boxes[None, :, None], scores[None, :, None], 2, 2)[1].tolist() == [[1, 0]]
    assert ops.soft_nms(boxes, scores, 9, soft_nms_sigma=0.5)[0].tolist() == [1]
    rows = (0, 2, boxes[0]), (0, 1, A)
    assert tvm_kept(ops, *rows) == [1]
    assert ops.box_nms(table(*rows))[0, :, 1].tolist() == [1, -1]
