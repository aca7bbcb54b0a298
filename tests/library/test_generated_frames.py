import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput
from boxsieve.engine import generate_frame

SIZE = {"input_size": (640, 640)}
HEADS = [
    Head("yolov8", **SIZE),
    Head("yolov8", class_count=1, keypoint_count=17, normalized=True, input_size=(480, 640)),
    Head("yolov8", class_count=15, box_format="cxcywhr", **SIZE),
    Head("yolov5", class_count=3, activation="sigmoid", **SIZE),
    Head("yolox", class_count=3, **SIZE),
    Head("boxes_scores", class_count=4, activation="softmax", background_class=0, box_format="xywh", **SIZE),
    Head("detr", **SIZE),
    Head("rows", coord_start=2, score_index=1, id_index=0, **SIZE),
]


@pytest.mark.parametrize("head", HEADS, ids=lambda head: head.layout)
def test_each_head_finds_the_objects_that_were_generated(head):
    found = boxsieve.postprocess(generate_frame(head, 2, 6, seed=0), head)
    rows_per_object = 1 if head.layout in ("detr", "rows") else 10
    assert found.counts.tolist() == [6, 6]
    assert found.valid_counts.tolist() == [6 * rows_per_object] * 2
    boxes = found[0].boxes
    sides = boxes[:, 2:4] if head.box_format == "cxcywhr" else boxes[:, 2:] - boxes[:, :2]
    assert 18 < sides.min() <= sides.max() < 130


def test_the_default_frame_has_the_shape_of_a_real_one_and_follows_its_seed():
    first, again, other = (generate_frame(Head("yolov8"), 1, 10, seed)["output"] for seed in (0, 0, 1))
    assert (first.shape, first.dtype, first.flags.c_contiguous) == ((1, 84, 8400), np.float32, True)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("head", [Head("yolov8", scale=0.1), Head("yolov8", input_size=(99999, 99999))])
def test_what_cannot_be_generated_is_refused(head):
    with pytest.raises(InvalidInput, match="generated"):
        generate_frame(head, 1, 10, seed=0)
