import json

import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput

ROWS = np.float32([[[10, 20, 40, 80, 0.5, 1], [0, 0, 5, 5, 0.75, 0]], [[0, 0, 0, 0, 0, -1]] * 2])
ROTATED = Head("rows", box_format="cxcywhr", score_index=5, id_index=6)
QUARTER_TURNED = np.float32([[[50, 50, 40, 10, np.pi / 2, 0.5, 0]]])


def test_coco_records_are_json_with_the_callers_ids():
    records = boxsieve.postprocess(ROWS, "rows").to_coco(np.array([139, 285]), np.array([1, 90]))
    assert json.loads(json.dumps(records)) == [
        {"image_id": 139, "category_id": 1, "bbox": [0, 0, 5, 5], "score": 0.75},
        {"image_id": 139, "category_id": 90, "bbox": [10, 20, 30, 60], "score": 0.5},
    ]


def test_image_ids_default_to_positions_for_device_results_too(cupy):
    records = boxsieve.postprocess(cupy.asarray(ROWS[::-1].copy()), "rows").to_coco(None, "classes")
    assert [(record["image_id"], record["category_id"]) for record in records] == [(1, 0), (1, 1)]


COCO = Head("rows", class_names="coco").class_names
DARKNET = [{"couch": "sofa", "tv": "tvmonitor"}.get(name, name.replace(" ", "_")) for name in COCO]
# A head's names, the category_ids given, and the id of class 41.
CATEGORIES = [
    ("coco", None, 47),
    ("coco", "coco91", 47),
    ("coco", "classes", 41),
    (None, "coco91", 47),
    (dict(enumerate(COCO)), None, 47),
    (DARKNET, None, 47),
    (COCO[::-1], None, 43),
    ("coco91", None, 41),
    ("coco91", "coco91", 41),
    (COCO[:50], None, 41),
]


def check_category(postprocess, names, category_ids, expected):
    found = postprocess(np.float32([[[0, 0, 5, 5, 0.75, 41]]]), Head("rows", class_names=names))
    for result in (found, boxsieve.merge([found, found])):
        assert [record["category_id"] for record in result.to_coco(None, category_ids)] == [expected]


@pytest.mark.parametrize("case", CATEGORIES)
def test_category_ids_follow_the_names(case):
    check_category(boxsieve.postprocess, *case)


def test_coco_keypoints_are_flat():
    rows = np.float32([[[0, 0, 9, 9, 0.5, 0, 1, 2, 0.25, 3, 4, 1]]])
    (record,) = boxsieve.postprocess(rows, Head("rows", keypoint_count=2)).to_coco(None, "classes")
    assert record["keypoints"] == [1, 2, 0.25, 3, 4, 1]


def test_a_rotated_box_is_a_hull_and_a_polygon():
    (record,) = boxsieve.postprocess(QUARTER_TURNED, ROTATED).to_coco(None, "classes")
    np.testing.assert_allclose(record["bbox"], [45, 30, 10, 40], atol=1e-4)
    np.testing.assert_allclose(record["segmentation"], [[45, 70, 55, 70, 55, 30, 45, 30]], atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image_ids": [1]}, "each of the 2 images"),
        ({"category_ids": {0: 5}}, "no entry for class 1"),
        ({}, 'category_ids is needed.*"coco91".*"classes"'),
        ({"category_ids": "coco"}, "did you mean coco91"),
        ({"category_ids": "classes", "bbox": False}, "masks or keypoints"),
    ],
)
def test_missing_ids_are_named(arguments, message):
    with pytest.raises(InvalidInput, match=message):
        boxsieve.postprocess(ROWS, "rows").to_coco(**arguments)


def test_supervision_gets_one_detections_per_image():
    supervision = pytest.importorskip("supervision")
    first, second = boxsieve.postprocess(ROWS, "rows").to_supervision(["cat", "dog"])
    assert isinstance(first, supervision.Detections)
    assert first.xyxy.tolist() == [[0, 0, 5, 5], [10, 20, 40, 80]]
    assert (first.confidence.tolist(), first.class_id.tolist()) == ([0.75, 0.5], [0, 1])
    assert first.data["class_name"].tolist() == ["cat", "dog"]
    assert len(second) == 0


def test_supervision_finds_rotated_corners_under_its_own_key():
    config = pytest.importorskip("supervision.config")
    converted = boxsieve.postprocess(QUARTER_TURNED, ROTATED)[0].to_supervision()
    np.testing.assert_allclose(converted.xyxy, [[45, 30, 55, 70]], atol=1e-4)
    assert converted.data[config.ORIENTED_BOX_COORDINATES].shape == (1, 4, 2)
