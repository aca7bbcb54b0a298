"""Decoding and photo coordinates, on values worked out on paper."""

import ml_dtypes
import numpy as np
import pytest

from boxsieve import Head
from tests import reference
from tests.compare import assert_identical
from tests.library.scenes import as_rows


def one_row(*values):
    return np.float32([[values]])


@pytest.mark.parametrize(
    ("box_format", "box"),
    [("xyxy", [10, 20, 30, 60]), ("cxcywh", [-5, -10, 25, 50]), ("xywh", [10, 20, 40, 80])],
)
def test_box_formats(postprocess, box_format, box):
    found = postprocess(one_row(10, 20, 30, 60, 0.9, 0), Head("rows", box_format=box_format))
    assert found[0].boxes.tolist() == [box]


def test_normalized_boxes_are_fractions_until_there_is_a_size(postprocess):
    output = one_row(0.25, 0.25, 0.5, 1.5, 0.9, 0)

    def box(image_sizes=None, **fields):
        return postprocess(output, Head("rows", normalized=True, **fields), image_sizes=image_sizes)[0].boxes[
            0
        ]

    assert box().tolist() == [0.25, 0.25, 0.5, 1.5]
    assert box(input_size=(100, 200)).tolist() == [50, 25, 100, 150]
    assert box([(40, 80)], resize="stretch").tolist() == [20, 10, 40, 40]


@pytest.mark.parametrize(
    ("resize", "photo", "box"),
    [
        ("letterbox", (100, 400), [40, 0, 240, 90]),
        ("letterbox", (400, 100), [0, 80, 100, 280]),
        ("letterbox", (49, 200), [20, 0, 120, 45]),  # An odd padding of 51 puts 25 on top.
        ("top_left", (100, 400), [40, 40, 240, 100]),
        ("stretch", (400, 100), [10, 80, 60, 280]),
    ],
)
def test_each_resize_is_undone_and_clipped(postprocess, resize, photo, box):
    head = Head("rows", input_size=(100, 200), resize=resize)
    assert postprocess(one_row(20, 20, 120, 70, 0.9, 0), head, image_sizes=[photo])[0].boxes.tolist() == [box]


def test_boxes_are_suppressed_before_they_are_clipped(postprocess):
    output = as_rows([[-90, 0, 10, 10], [0, 0, 10, 10]], [0.9, 0.8])
    found = postprocess(output, Head("rows", input_size=(50, 50)), image_sizes=np.array([[50, 50]]))
    assert found[0].boxes.tolist() == [[0, 0, 10, 10]] * 2


def test_a_photo_too_thin_for_one_input_pixel_still_gives_finite_boxes(postprocess):
    head = Head("rows", input_size=(64, 64))
    found = postprocess(one_row(0, 0, 64, 64, 0.9, 0), head, image_sizes=[(1, 6400)])
    assert found[0].boxes.tolist() == [[0, 0, 6400, 1]]


def test_keypoints_follow_the_boxes_and_extras_stay_as_stored(postprocess):
    extras = [0.5, 0.25, 0.75, 2, -1, 3, 7]
    head = Head(
        "yolov8", class_count=1, keypoint_count=2, extra_count=1, normalized=True, input_size=(100, 200)
    )
    output = one_row(0.5, 0.5, 0.25, 0.25, 0.9, *extras).transpose(0, 2, 1)
    assert postprocess(output, head)[0].keypoints.tolist() == [[[100, 25, 0.75], [400, -100, 3]]]
    found = postprocess(output, head, image_sizes=[(200, 200)])[0]
    assert found.keypoints.tolist() == [[[100, 50, 0.75], [200, 0, 3]]]
    assert found.extras.tolist() == [extras]


def test_a_rotated_box_is_mapped_but_not_clipped_and_its_angle_is_no_extra(postprocess):
    head = Head("yolov8", class_count=1, box_format="cxcywhr", extra_count=1, input_size=(100, 100))
    output = one_row(10, 5, 80, 20, 0.9, 7, 0.5).transpose(0, 2, 1)
    found = postprocess(output, head, image_sizes=[(100, 200)])[0]
    assert (found.boxes.tolist(), found.extras.tolist()) == ([[20, -40, 160, 40, 0.5]], [[7]])


def test_extras_of_rows_start_after_the_last_named_column(postprocess):
    head = Head("rows", id_index=0, score_index=2, coord_start=4, extra_count=2)
    found = postprocess(one_row(3, 99, 0.9, 99, 0, 0, 5, 5, 7, 8), head)[0]
    assert (found.classes.tolist(), found.extras.tolist()) == ([3], [[7, 8]])


def test_yolox_rows_run_over_each_grid_row_by_row(postprocess):
    output = np.zeros((1, 4 * 8 + 2 * 4 + 2, 6), np.float32)
    output[0, [10, 32 + 7, 41]] = [0.5, 0.25, 0, 0, 1, 1]
    found = postprocess(output, Head("yolox", class_count=1, input_size=(32, 64)))[0]
    assert found.boxes.tolist() == [[16, 6, 24, 14], [48, 12, 64, 28], [32, -8, 64, 24]]


def test_anchor_deltas(postprocess):
    inputs = {
        "boxes": one_row(1, -2, 0, 4),
        "scores": one_row(0.9),
        "anchors": np.float32([[50, 50, 20, 10]]),
    }
    found = postprocess(inputs, Head("boxes_scores", variances=(0.5, 0.25)))[0]
    np.testing.assert_allclose(found.boxes, [[50, 40 - 5 * np.e, 70, 40 + 5 * np.e]], rtol=1e-6)


def test_detr_drops_its_last_class_and_suppresses_nothing(postprocess):
    inputs = {"boxes": np.full((1, 2, 4), 0.5, "f4"), "scores": np.log(np.float32([[[1, 3, 6], [1, 8, 1]]]))}
    found = postprocess(inputs, Head("detr", class_count=2), image_sizes=[(100, 200)])[0]
    assert (found.classes.tolist(), found.boxes.tolist()) == ([1, 1], [[50, 25, 150, 75]] * 2)
    np.testing.assert_allclose(found.scores, [0.8, 0.3], rtol=1e-6)
    assert len(postprocess(inputs, "detr", method="greedy")[0]) == 1


def test_sigmoid_is_within_a_few_ulp_over_its_whole_range(postprocess):
    logits = np.concatenate([np.linspace(-80, 30, 1500), [-1e30, -200, 200, 1e30, np.inf, -np.inf]]).astype(
        "f4"
    )
    output = as_rows(np.zeros((len(logits), 4)), logits)
    head = Head("rows", activation="sigmoid")
    found = postprocess(output, head, score_threshold=-1, method="none", max_detections=None)[0]
    assert len(found) == len(logits)
    exact = np.exp(-np.logaddexp(0, -logits[found.indices].astype("f8")))
    np.testing.assert_allclose(found.scores, exact, rtol=5e-7, atol=2e-38)


def test_softmax_survives_large_logits(postprocess):
    inputs = {"boxes": np.zeros((1, 2, 4), "f4"), "scores": np.float32([[[1e4, 1e4], [-1e30, -1e4]]])}
    assert postprocess(inputs, Head("boxes_scores", activation="softmax"))[0].scores.tolist() == [1, 0.5]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_16_bit_value_is_widened_exactly(postprocess, dtype):
    values = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(1, 16, -1)
    output = np.concatenate([np.ones((1, 16, 6), dtype), values], axis=-1)
    head = Head("rows", extra_count=values.shape[2])
    found = postprocess(output, head, max_detections=16)
    assert_identical(found, reference.postprocess(output, head, max_detections=16))


@pytest.mark.parametrize(("dtype", "zero_point"), [(np.int8, 127), (np.int8, -128), (np.uint8, 255)])
def test_every_8_bit_value_is_dequantised_without_wrapping(postprocess, dtype, zero_point):
    values = np.arange(256, dtype=np.uint8).view(dtype)
    head = Head("rows", id_index=-1, extra_count=256, scale=0.5, zero_point=zero_point)
    found = postprocess(np.r_[values[:5], values][None, None], head, score_threshold=-np.inf)[0]
    assert found.extras[0].tolist() == [(value - zero_point) / 2 for value in values.tolist()]


def test_inputs_of_different_storage_types(postprocess):
    inputs = {"boxes": np.float16([[[0, 0, 4, 4], [8, 8, 9, 9]]]), "scores": np.uint8([[[128], [192]]])}
    found = postprocess(inputs, Head("boxes_scores", scale={"scores": 1 / 256}))[0]
    assert (found.scores.tolist(), found.boxes.tolist()) == ([0.75, 0.5], [[8, 8, 9, 9], [0, 0, 4, 4]])
