"""Outputs that other tools' users have seen misread, each with its right answer."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput
from tests import real_tensors
from tests.compare import assert_identical
from tests.library import problems
from tests.library.array_forms import Foreign
from tests.misreadings import frame_of


def batch(*rows):
    return np.float32([rows])


def assert_boxes(found, *boxes):
    np.testing.assert_allclose(found[0].boxes, boxes, atol=1e-3)


@pytest.mark.parametrize("head", ["rtdetr", Head("detr", activation="sigmoid")])
def test_a_sigmoid_detr_reports_its_last_class(postprocess, head):
    inputs = {
        "logits": batch([-6, -6, 3], [-4, -7, -7]),
        "pred_boxes": batch([0.5, 0.5, 0.2, 0.2], [0.2] * 4),
    }
    found = postprocess(inputs, head, image_sizes=[(100, 200)])
    assert (found[0].classes.tolist(), found[0].scores.round(4).tolist()) == ([2], [np.float32(0.9526)])
    assert_boxes(found, [80, 40, 120, 60])


def test_a_sigmoid_detr_whose_class_count_leaves_a_background_keeps_it(postprocess):
    inputs = {"scores": batch([-6, 1, 3]), "boxes": batch([0.5, 0.5, 0.2, 0.2])}
    assert postprocess(inputs, Head("detr", activation="sigmoid", class_count=2))[0].classes.tolist() == [1]


def test_rtdetr_finds_what_its_own_code_finds(postprocess):
    stored = real_tensors.load("rtdetr_untrained")
    threshold, sizes = stored["threshold"].item(), stored["photo_hw"].reshape(1, 2)
    (found,) = postprocess(stored, "rtdetr", multi_label=True, score_threshold=threshold, image_sizes=sizes)
    assert found.classes.tolist() == stored["upstream_labels"].ravel().tolist()
    assert len(found) == 119
    np.testing.assert_allclose(found.scores, stored["upstream_scores"].ravel(), rtol=1e-6)
    clipped = stored["upstream_boxes"].reshape(-1, 4).clip(0, np.tile(sizes[0, ::-1], 2))
    np.testing.assert_allclose(found.boxes, clipped, atol=1e-3)


@pytest.mark.parametrize("head", [Head("rtdetr"), Head("detr", resize="stretch")])
def test_a_detr_is_stretched(postprocess, head):
    inputs = {"scores": batch([9, -9]), "boxes": batch([0.25, 0.25, 0.2, 0.2])}
    found = postprocess(inputs, replace(head, input_size=(800, 800)), image_sizes=[(1080, 1920)])
    assert_boxes(found, [288, 162, 672, 378])


def test_boxes_with_y_first(postprocess):
    head = Head("boxes_scores", box_format="yxyx", normalized=True, resize="stretch")
    inputs = {"boxes": batch([0.1, 0.3, 0.4, 0.9]), "scores": batch([0.9])}
    assert_boxes(postprocess(inputs, head, image_sizes=[(400, 1000)]), [300, 40, 900, 160])
    deltas = inputs | {"anchors": inputs["boxes"][0], "boxes": batch([1, 0, 0, 0])}
    assert_boxes(postprocess(deltas, head, image_sizes=[(400, 1000)]), [300, 160, 900, 280])


@pytest.mark.parametrize(
    ("head", "row", "extras"),
    [
        (Head("rows", angle_index=6, box_format="cxcywhr"), [0.5], []),
        (Head("rows", angle_index=6, box_format="cxcywhr", extra_count=2), [0.5, 7, 8], [7, 8]),
        (Head("end_to_end", box_format="cxcywhr"), [0.5], []),
        (Head("end_to_end", box_format="cxcywhr", extra_count=2), [7, 8, 0.5], [7, 8]),
    ],
)
def test_the_angle_after_score_and_class(postprocess, head, row, extras):
    found = postprocess(batch([100, 80, 60, 20, 0.9, 3, *row]), head)
    assert_boxes(found, [100, 80, 60, 20, 0.5])
    assert (found[0].classes.tolist(), found[0].extras.tolist()) == ([3], [extras])


def test_keypoints_in_other_units_than_the_boxes(postprocess):
    head = Head("rows", keypoint_count=1, normalized=True, keypoints_normalized=False, input_size=(320, 320))
    found = postprocess(batch([0.1, 0.1, 0.5, 0.5, 0.9, 0, 100, 50, 1]), head, image_sizes=[(640, 640)])
    assert found[0].keypoints.tolist() == [[[200, 100, 1]]]


def test_keypoints_without_visibility_before_the_class(postprocess):
    head = Head("yolov5", class_count=1, keypoint_count=2, keypoint_dims=2, extras_first=True)
    found = postprocess(batch([50, 50, 20, 20, 0.9, 45, 45, 55, 45, 0.8]), head, max_detections=2)
    np.testing.assert_allclose(found.scores, [[0.72, 0]], rtol=1e-6)
    assert found.keypoints.tolist() == [[[[45, 45, 1], [55, 45, 1]], [[0, 0, 0], [0, 0, 0]]]]


def test_decoded_yolox_is_padded_at_the_right_and_bottom(postprocess):
    head = Head("yolov5", class_count=1, input_size=(640, 640), resize="top_left")
    assert_boxes(
        postprocess(batch([240, 320, 160, 120, 1, 1]), head, image_sizes=[(600, 800)]), [200, 325, 400, 475]
    )


def test_an_end_to_end_model_is_not_suppressed(postprocess):
    output = real_tensors.load("yolo26n_640_end2end")["output"]
    assert [postprocess(output, name).counts.tolist() for name in ("end_to_end", "rows")] == [
        [6, 53],
        [5, 51],
    ]


def test_probiou_is_not_iou(postprocess):
    rows, head = (
        batch([50, 50, 100, 12, 0.9, 0, 0], [50, 53, 100, 12, 0.8, 0, 0]),
        Head("end_to_end", box_format="cxcywhr"),
    )
    counts = [
        postprocess(rows, head, method="greedy", iou_threshold=0.65, overlap=name).counts[0]
        for name in ("probiou", "iou")
    ]
    assert counts == [1, 2]


def gaussian_overlap(first, second):
    def covariance(box):
        turn = np.array([[np.cos(box[4]), -np.sin(box[4])], [np.sin(box[4]), np.cos(box[4])]])
        return turn @ np.diag(box[2:4] ** 2 / 12) @ turn.T

    a, b, gap, det = covariance(first), covariance(second), first[:2] - second[:2], np.linalg.det
    distance = gap @ np.linalg.solve(a + b, gap) / 4 + np.log(det((a + b) / 2) / np.sqrt(det(a) * det(b))) / 2
    return 1 - np.sqrt(1 - np.exp(-distance))


def test_probiou_is_that_of_the_boxes_gaussians(postprocess):
    """A linear decay with a threshold of 0 shows the overlap in the second box's score."""
    random = np.random.default_rng(0)
    pairs = random.uniform([0, 0, 1, 1, -4], [30, 30, 90, 40, 4], (200, 2, 5)).astype("f4")
    inputs, head = (
        {"boxes": pairs, "scores": np.ones((200, 2, 1), "f4")},
        Head("boxes_scores", box_format="cxcywhr"),
    )
    rules = {"method": "soft_linear", "overlap": "probiou", "iou_threshold": 0, "score_threshold": 0}
    found = postprocess(inputs, head, max_detections=2, **rules)
    expected = [gaussian_overlap(*pair) for pair in pairs.astype("f8")]
    np.testing.assert_allclose(1 - found.scores[:, 1], expected, atol=1e-5)
    assert_identical(found, boxsieve.postprocess(inputs, head, max_detections=2, **rules))


@pytest.mark.parametrize("dtype", problems.DTYPES)
def test_trusting_objectness_is_dropping_the_dim_rows(postprocess, dtype):
    for seed in range(11):
        problem = problems.random_problem("yolov5", seed, dtype)
        if problem.head.activation == "sigmoid":
            continue
        head = problem.head
        options = replace(problem.options, score_threshold=0.3, max_candidates=None)
        values = problem.inputs.astype("f4")
        if head.scale:
            values = (values - np.float32(head.zero_point)) * np.float32(head.scale)
        values[values[..., 4] <= np.float32(0.3)] = 0
        expected = boxsieve.postprocess(values, replace(head, scale=None, zero_point=None), options)
        assert_identical(postprocess(problem.inputs, head, options, trust_objectness=True), expected)


def test_what_runtimes_return():
    output = frame_of(100)
    expected = boxsieve.postprocess(output, "yolov8")
    for inputs in ([output], (output,), {"output0": output}, (output, [output]), (output, {}), list(output)):
        assert_identical(boxsieve.postprocess(inputs, "yolov8"), expected)
    stored = real_tensors.load("detr_r50")
    logits, boxes = stored["logits"], stored["pred_boxes"]
    expected = boxsieve.postprocess({"scores": logits, "boxes": boxes}, "detr")
    for inputs in ([logits, boxes], (boxes, logits), {"logits": logits, "pred_boxes": boxes, "loss": None}):
        assert_identical(boxsieve.postprocess(inputs, "detr"), expected)
    with pytest.raises(InvalidInput, match=r'must be \{"boxes"'):
        boxsieve.postprocess([boxes, boxes], "detr")
    with pytest.raises(InvalidInput, match="set mask_count"):
        boxsieve.postprocess((output, np.zeros((1, 32, 8, 8), "f4")), "yolov8")


def test_onnx_runtimes_own_values():
    as_value = pytest.importorskip("onnxruntime").OrtValue.ortvalue_from_numpy
    stored = real_tensors.load("detr_r50")
    for arrays, layout in (([frame_of(100)], "yolov8"), ([stored["logits"], stored["pred_boxes"]], "detr")):
        found = boxsieve.postprocess(list(map(as_value, arrays)), layout)
        assert_identical(found, boxsieve.postprocess(arrays, layout))


class LikeJax(Foreign):
    """NumPy takes its bfloat16 through `__array__` alone."""

    def __init__(self, array):
        super().__init__(array)
        self.shape, self.dtype = array.shape, array.dtype

    def __array__(self, dtype=None, copy=None):
        return self._array


def test_bfloat16_of_jax():
    output = frame_of(100).astype(ml_dtypes.bfloat16)
    for inputs in (LikeJax(output), [LikeJax(output)]):
        assert_identical(boxsieve.postprocess(inputs, "yolov8"), boxsieve.postprocess(output, "yolov8"))


@pytest.mark.parametrize(
    ("class_names", "names"),
    [(["cat", "dog"], ["dog", "cat"]), ({"1": "dog"}, ["dog", "0"]), (None, ["1", "0"])],
)
def test_class_names(postprocess, class_names, names):
    inputs = {"boxes": batch([0, 0, 9, 9], [20, 0, 29, 9]), "scores": batch([0.5, 0], [0, 0.9])}
    assert postprocess(inputs, Head("boxes_scores", class_names=class_names))[0].names == names


def test_a_list_of_names_counts_the_classes():
    output = np.ones((1, 7, 5), "f4")
    assert boxsieve.postprocess(output, Head("yolov8", class_names=["a", "b", "c"]))[0].names == ["a"]
    assert boxsieve.postprocess(frame_of(9), Head("yolov8", class_names="coco"))[0].names == ["toothbrush"]
    with pytest.raises(InvalidInput, match=r"class_names must name each of the head's 91 classes.*coco91"):
        boxsieve.postprocess(real_tensors.load("detr_r50"), Head("detr", class_names="coco"))
    with pytest.raises(InvalidInput, match="class_names must be a list"):
        Head("yolov8", class_names="person")


def test_an_error_can_be_worded_for_another_interface():
    with pytest.raises(InvalidInput) as caught:
        Head("rows", angle_index=6)
    error = caught.value
    assert (error.field, error.cure) == ("angle_index", 'set box_format="cxcywhr"')
    worded = error.worded(lambda name, value: f"<{name}{value}>")
    assert worded == '<angle_index> applies only to rotated boxes; set <box_format"cxcywhr">'
