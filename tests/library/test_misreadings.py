"""A head that contradicts its model is refused, and one that only looks unusual is not."""

from dataclasses import replace

import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput
from tests import misreadings, real_tensors
from tests.compare import assert_identical
from tests.misreadings import FULL_HD, SQUARE, frame_of

SIZED = Head("yolov8", input_size=SQUARE)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", misreadings.cases())
def test_a_contradiction_is_refused_with_its_cure(postprocess, name):
    misreadings.check(postprocess, misreadings.cases()[name])


@pytest.mark.parametrize("name", ["logits", "pixels as fractions", "fractions as pixels"])
def test_a_gpu_refuses_at_the_first_read_and_until_then_shows_no_detection(cupy, name):
    case = misreadings.cases()[name]
    inputs = cupy.asarray(case.inputs)
    prepared = boxsieve.Postprocessor(inputs, case.head)
    for found in (
        boxsieve.postprocess(inputs, case.head, image_sizes=case.image_sizes),
        prepared(inputs, case.image_sizes),
    ):
        assert not len(found.boxes.get()[0, : found.counts.copy().get()[0]])
        of_counts = lambda found: found.counts.tolist(), lambda found: int(found.counts[0])
        for read in (lambda found: found[0], list, str, lambda found: boxsieve.merge([found]), *of_counts):
            with pytest.raises(InvalidInput, match=next(iter(case.cure))):
                read(found)


def test_a_postprocessor_refuses_a_frame_and_not_its_example(device):
    case = misreadings.cases()["logits"]
    prepared = boxsieve.Postprocessor(case.inputs, case.head, device=device)
    with pytest.raises(InvalidInput, match="activation"):
        prepared(case.inputs)
    assert prepared(frame_of(8400)).counts.tolist() == [1]


def test_one_bad_image_is_named(postprocess):
    case = misreadings.cases()["logits"]
    with pytest.raises(InvalidInput, match="scores of image 1 "):
        postprocess(np.concatenate([frame_of(8400), case.inputs]), case.head)


@pytest.mark.parametrize("growth", [0, 100], ids=["small objects", "only large ones"])
def test_a_decoded_export_is_not_decoded_again(postprocess, growth):
    stored = real_tensors.load("yolox_nano_416")
    decoded = np.dstack([stored["decoded_cxcywh"] + np.float32(growth), stored["output"][..., 4:]])
    with pytest.raises(InvalidInput, match="decodes its own boxes, use yolov5"):
        postprocess(decoded, Head("yolox", input_size=(416, 416)))


def test_candidates_of_one_class_are_no_detections(postprocess):
    output = real_tensors.load("yolov5n")["output"][..., :6]
    with pytest.raises(InvalidInput, match=r"has a score in its place.*use yolov5"):
        postprocess(output, "end_to_end")


def test_the_rows_of_yolov7s_export_start_with_their_image(postprocess):
    rows = np.float32([[[0, 10, 10, 50, 50, 2, 0.9], [1, 20, 20, 60, 60, 0, 0.8]]])
    with pytest.raises(InvalidInput, match=r"\[B, N, 6\], got \[1, 2, 7\]; set coord_start"):
        postprocess(rows, "rows")
    (found,) = postprocess(rows, Head("rows", coord_start=1, id_index=5, score_index=6))
    assert (found.boxes.tolist(), found.classes.tolist()) == (rows[0, :, 1:5].tolist(), [2, 0])


@pytest.mark.parametrize("row_count", [1, 21, 100, 300, 420, 1000, 1024, 2000, 6400, 8000, 8400, 8500, 34000])
def test_cut_tensors_and_other_strides_are_ordinary(row_count):
    assert boxsieve.postprocess(frame_of(row_count), SIZED, image_sizes=FULL_HD).counts == [1]


def test_strides_settle_the_rows():
    head = replace(SIZED, strides=(16, 32))
    assert boxsieve.postprocess(frame_of(2000), head, image_sizes=FULL_HD).counts == [1]
    with pytest.raises(InvalidInput, match="makes 2000 rows, but inputs has 8400"):
        boxsieve.postprocess(frame_of(8400), head)


@pytest.mark.parametrize(
    ("rows", "fields", "count"),
    [
        ([[320, 320, 90, 90, 1.06]], {}, 1),  # a quantised score
        ([[0.9, 0.5, 2.5, 3, 0.9]], {"normalized": True}, 1),  # a box past the input's edge
        ([[1, 1, 1, 1, 0.9], [320, 320, 90, 90, 0.5]], {}, 2),  # a speck in the corner
        ([[0, 0, 0, 0, 0]] * 300, {}, 0),  # a blank frame
        ([[320, 320, 90, 90, -1]] * 299 + [[320, 320, 90, 90, 0.9]], {}, 1),  # masked scores
        ([[0.1, 0.1, 0.1, 0.1, 0.01]] * 300, {}, 0),
        ([[320, 320, 90, 90, 0]] * 300, {"activation": "sigmoid"}, 1),  # zeros, as for a warm-up
        ([[320, 320, 90, 90, 1 - at / 20] for at in range(15)], {"activation": "sigmoid"}, 1),  # best logits
    ],
)
def test_unusual_values_are_ordinary(postprocess, rows, fields, count):
    head = replace(SIZED, class_count=1, channels_last=True, **fields)
    assert postprocess(np.float32([rows]), head, image_sizes=[SQUARE]).counts == [count]


def test_plain_rows_take_any_scores(postprocess):
    rows = np.float32([[[0, 0, 9, 9, 70, 0], [20, 0, 29, 9, -70, 0]]])
    assert postprocess(rows, "rows", score_threshold=-99)[0].scores.tolist() == [70, -70]


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_box_in_the_padding_is_no_candidate(postprocess, multi_label):
    rows = np.float32([[[100, 20, 200, 120, 0.9, 0], [100, 200, 200, 300, 0.8, 0]]])
    head = Head("rows", input_size=SQUARE)
    (found,) = postprocess(rows, head, image_sizes=FULL_HD, multi_label=multi_label, max_detections=1)
    assert (found.boxes.tolist(), found.valid_count, found.truncated) == ([[300, 180, 600, 480]], 1, False)


def test_a_query_of_rtdetr_offers_every_class(postprocess):
    inputs = {"logits": np.float32([[[3, 2, -6]]]), "pred_boxes": np.full((1, 1, 4), 0.5, "f4")}
    assert postprocess(inputs, "rtdetr")[0].classes.tolist() == [0, 1]
    assert postprocess(inputs, "rtdetr", multi_label=False)[0].classes.tolist() == [0]


def test_yolov8_rows_with_channels_last(postprocess):
    output = real_tensors.load("yolov8n_640")["output"]
    found = postprocess(output.mT.copy(), Head("yolov8", channels_last=True))
    assert_identical(found, boxsieve.postprocess(output, "yolov8"))
