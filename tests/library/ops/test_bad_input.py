import numpy as np
import pytest

from boxsieve import InvalidInput


def zeros(*shape, dtype="f4"):
    return np.zeros(shape, dtype)


def sparse(indices, prev_shape, new_shape, dtype="i8"):
    values = {"sparse_indices": indices, "prev_shape": prev_shape, "new_shape": new_shape}
    return {name: np.array(value, dtype) for name, value in values.items()}


PAIR = {"boxes": zeros(5, 4), "scores": zeros(5)}
GOOD = {
    "get_valid_counts": {"data": zeros(1, 5, 6)},
    "non_max_suppression": {
        "data": zeros(1, 5, 6),
        "valid_count": np.int32([5]),
        "indices": zeros(1, 5, dtype="i4"),
    },
    "box_nms": {"data": zeros(5, 6)},
    "argwhere": {"condition": zeros(5)},
    "sparse_reshape": sparse([[1, 2]], [2, 3], [6]),
    "nms": PAIR | {"iou_threshold": 0.5},
    "batched_nms": PAIR | {"idxs": zeros(5, dtype="i8"), "iou_threshold": 0.5},
    "onnx_nms": {"boxes": zeros(1, 5, 4), "scores": zeros(1, 2, 5), "max_output_boxes_per_class": 3},
    "combined_nms": {
        "boxes": zeros(1, 5, 1, 4),
        "scores": zeros(1, 5, 3),
        "max_output_size_per_class": 2,
        "max_total_size": 4,
    },
    "soft_nms": PAIR | {"max_output_size": 3},
}

# The message must name the first argument that differs from the good call.
BAD = [
    ("get_valid_counts", {"data": zeros(5, 6)}),
    ("get_valid_counts", {"score_index": 6}),
    ("get_valid_counts", {"id_index": 6}),
    ("get_valid_counts", {"score_threshold": "high"}),
    ("non_max_suppression", {"valid_count": np.int32([5, 5])}),
    ("non_max_suppression", {"indices": zeros(1, 4, dtype="i4")}),
    ("non_max_suppression", {"coord_start": 3}),
    ("non_max_suppression", {"score_index": -1}),
    ("non_max_suppression", {"top_k": 1.5}),
    ("box_nms", {"data": zeros(6)}),
    ("box_nms", {"coord_start": 3}),
    ("box_nms", {"id_index": 6}),
    ("box_nms", {"in_format": "centre"}),
    ("box_nms", {"out_format": "xyxy"}),
    ("argwhere", {"condition": zeros()}),
    ("argwhere", {"condition": zeros(*[1] * 9)}),
    ("argwhere", {"condition": np.array(["a"])}),
    ("sparse_reshape", {"new_shape": np.int64([7])}),
    ("sparse_reshape", {"new_shape": np.int64([4, -1])}),
    ("sparse_reshape", {"new_shape": np.int64([-1, -1])}),
    ("sparse_reshape", {"new_shape": np.int64([-2, -3])}),
    ("sparse_reshape", {"new_shape": np.int64([0, -1])}),
    ("sparse_reshape", {"prev_shape": np.int64([6])}),
    ("sparse_reshape", {"prev_shape": np.int64([-2, -3])}),
    ("sparse_reshape", {"prev_shape": np.int64([2**32, 2**32]), "new_shape": np.int64([-1])}),
    ("sparse_reshape", dict(reversed(sparse([[0, 0]], [2**20, 2**20], [-1], "i4").items()))),
    ("sparse_reshape", {"sparse_indices": np.int64([[0, 0]] * 70 + [[0, 3]])}),
    ("sparse_reshape", {"sparse_indices": np.int64([[1, -1]])}),
    ("sparse_reshape", {"sparse_indices": zeros(1, 2)}),
    ("nms", {"boxes": zeros(4, 5)}),
    ("nms", {"scores": zeros(4)}),
    ("nms", {"scores": zeros(5, 1)}),
    ("nms", {"iou_threshold": np.nan}),
    ("nms", {"boxes": None}),
    ("nms", {"device": "gpu"}),
    ("batched_nms", {"idxs": zeros(4, dtype="i8")}),
    ("onnx_nms", {"scores": zeros(1, 5, 2)}),
    ("onnx_nms", {"iou_threshold": 1.5}),
    ("onnx_nms", {"iou_threshold": -0.1}),
    ("onnx_nms", {"center_point_box": 2}),
    ("combined_nms", {"boxes": zeros(1, 5, 2, 4)}),
    ("combined_nms", {"boxes": zeros(1, 5, 4)}),
    ("combined_nms", {"max_output_size_per_class": 0}),
    ("combined_nms", {"max_total_size": 0}),
    ("combined_nms", {"max_total_size": 2**31 - 1}),
    ("combined_nms", {"iou_threshold": 1.5}),
    ("soft_nms", {"max_output_size": -1}),
    ("soft_nms", {"soft_nms_sigma": -0.5}),
    ("soft_nms", {"iou_threshold": -0.1}),
]


@pytest.mark.parametrize(("operator", "changes"), BAD, ids=[f"{name}-{next(iter(bad))}" for name, bad in BAD])
def test_a_bad_argument_is_named(ops, operator, changes):
    getattr(ops, operator)(**GOOD[operator])
    with pytest.raises(InvalidInput, match=next(iter(changes))):
        getattr(ops, operator)(**GOOD[operator] | changes)
