"""Options that mention classes by name."""

import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput
from tests import real_tensors
from tests.compare import assert_identical

STORED = real_tensors.load("yolov8n_640")
OUTPUT = STORED["output"][STORED["photos"] == "bus"]
HEAD = Head("yolov8", class_names="coco")


def listed(rest, by_class):
    return [by_class.get(label, rest) for label in range(80)]


# Options with names, and the same with numbers. A person is class 0, and a bus class 5.
PAIRS = [
    ({"classes": ["bus", 11]}, {"classes": [5, 11]}),
    ({"score_threshold": {"person": 0.8, "default": 0.01}}, {"score_threshold": listed(0.01, {0: 0.8})}),
    ({"score_threshold": {0: 0.01, "5": 0.99}}, {"score_threshold": listed(0.25, {0: 0.01, 5: 0.99})}),
    ({"score_threshold": {"default": 0.6}}, {"score_threshold": 0.6}),
    ({"iou_threshold": {"bus": 1.0}}, {"iou_threshold": listed(0.45, {5: 1})}),
]


def check_names_mean_their_numbers(postprocess):
    usual = boxsieve.postprocess(OUTPUT, HEAD)
    for named, numbered in PAIRS:
        found = postprocess(OUTPUT, HEAD, **named)
        assert_identical(found, boxsieve.postprocess(OUTPUT, HEAD, **numbered))
        assert 0 < found.counts != usual.counts


def test_names_mean_their_numbers(postprocess):
    check_names_mean_their_numbers(postprocess)


def test_the_default_holds_for_any_id_in_rows(postprocess):
    rows = np.float32([[[0, 0, 9, 9, score, label] for label in (1, 2, 70_000) for score in (0.3, 0.6)]])
    head, thresholds = Head("end_to_end", class_names={1: "cat"}), {"cat": 0.1, "default": 0.5}
    (found,) = postprocess(rows, head, score_threshold=thresholds)
    assert (found.indices.tolist(), found.invalid_count) == ([1, 3, 5, 0], 0)


def test_a_name_comes_before_a_number_and_may_be_shared():
    rows = np.float32([[[0, 0, 9, 9, 0.9, label] for label in range(3)]])
    head = Head("rows", class_names=["1", "2", "1"])
    assert boxsieve.postprocess(rows, head, classes=["1"])[0].classes.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("head", "fields", "pattern"),
    [
        (HEAD, {"classes": ["Persons"]}, "classes names the class 'Persons'.*did you mean 'person'"),
        (HEAD, {"score_threshold": {"defualt": 0.5}}, "did you mean 'default'"),
        (HEAD, {"score_threshold": {80: 0.5}}, "among the head's 80 classes"),
        (HEAD, {"score_threshold": {0: 0.5, "person": 0.6}}, "two values for class 0"),
        (HEAD, {"iou_threshold": {"bus": 2}}, r"iou_threshold\['bus'\] must be a number from 0 to 1"),
        (HEAD, {"classes": "person"}, "a list"),
        ("yolov8", {"classes": ["person"]}, "no names; set class_names"),
    ],
)
def test_refusals(head, fields, pattern):
    with pytest.raises(InvalidInput, match=pattern):
        boxsieve.postprocess(OUTPUT, head, **fields)
