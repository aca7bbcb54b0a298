"""What a user does with a result: choose from it, print it, draw it, and merge it with others' results."""

import dataclasses
import itertools
import pickle
from contextlib import nullcontext

import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput
from tests.compare import assert_same_bits
from tests.devices import EMULATED
from tests.reference_masks import real_segmentation

ROWS = np.float32([[[10, 30, 50, 70, 0.9, 1, 20, 40, 1], [60, 20, 90, 90, 0.5, 0, 70, 30, 0]]])
HEAD = Head("rows", keypoint_count=1, class_names=["cat", "dog\x1b[2J"])


@pytest.fixture(scope="module")
def segmented():
    inputs, head, sizes = real_segmentation()
    return boxsieve.postprocess(inputs, head, image_sizes=sizes)[0]


@pytest.mark.parametrize("which", [1, -1, [1, 0], [], slice(1, None), np.int64(0), "mask"])
def test_choosing_some_detections(segmented, which):
    which = segmented.scores > segmented.scores[1] if isinstance(which, str) else which
    rows, chosen = np.atleast_1d(np.arange(len(segmented))[which]), segmented[which]
    assert_same_bits(chosen.boxes, segmented.boxes[rows])
    assert_same_bits(np.asarray(chosen.masks), np.asarray(segmented.masks)[rows])
    assert chosen.names == [segmented.names[row] for row in rows]


def test_choosing_on_a_device(cupy):
    (found,) = boxsieve.postprocess(cupy.asarray(ROWS), HEAD)
    which = slice(1, 2) if EMULATED else found.scores < 0.6  # The emulator's arrays take only slices.
    assert found[which].boxes.get().tolist() == [[60, 20, 90, 90]]


def test_a_result_without_masks_or_names_lists_only_its_arrays():
    found = boxsieve.postprocess(ROWS[..., :6], "rows")
    for listed in (vars(dataclasses.replace(found)), dataclasses.asdict(found)):
        assert {type(value) for value in listed.values()} == {np.ndarray}
    assert (found.masks, found[0].masks) == (None, None)


def test_printing():
    assert str(boxsieve.postprocess(ROWS, HEAD)).splitlines() == [
        "image 0: 2 detections from 2 candidates",
        "class  name        score    x1    y1    x2    y2  row",
        "    1  dog\\x1b[2J  0.900  10.0  30.0  50.0  70.0    0",
        "    0  cat         0.500  60.0  20.0  90.0  90.0    1",
    ]
    many = str(boxsieve.postprocess(np.tile(ROWS[..., :6], (9, 20, 1)), "end_to_end")).splitlines()
    assert (len(many), many[12], many[-1]) == (53, "and 30 more", "and 5 more images")


def test_drawing_tints_the_masks_of_a_copy(segmented):
    photo = np.zeros((*segmented.masks.shape[1:], 3), np.uint8)
    drawn, bare = (
        np.asarray(each.draw(photo)) for each in (segmented, dataclasses.replace(segmented, masks=None))
    )
    covered = np.asarray(segmented.masks).any(axis=0)
    assert drawn.any(axis=2)[covered].mean() > 0.99
    assert_same_bits(drawn[~covered], bare[~covered])
    assert bare.any()
    assert not photo.any()
    with pytest.raises(InvalidInput, match="uint8 array"):
        segmented.draw(photo.astype("f4"))


# A head, the image_sizes given, and the photos among (64, 64), (64, 96) and (100, 200) that can be drawn on.
COORDINATES = [
    (Head("yolov8", class_count=1, input_size=(64, 64)), None, [(64, 64)]),
    (Head("yolov8", class_count=1, input_size=(64, 64)), [(100, 200)], [(100, 200)]),
    (Head("yolov8", class_count=1), None, [(64, 64)]),
    (Head("yolov8", class_count=1, normalized=True), None, []),
]


def check_coordinates(postprocess, head, sizes, accepted):
    output = np.zeros((1, 5, 84), np.float32)
    output[0, :, 0] = [*np.full(4, 0.5 if head.normalized else 20), 0.9]
    found = postprocess(output, head, image_sizes=sizes)
    copies = found, pickle.loads(pickle.dumps(found)), dataclasses.replace(found), boxsieve.merge(found)
    for size, copy in itertools.product([(64, 64), (64, 96), (100, 200)], copies):
        with nullcontext() if size in accepted else pytest.raises(InvalidInput, match=r"^image_sizes"):
            assert np.asarray(copy[0][:1].draw(np.zeros((*size, 3), np.uint8))).any()


@pytest.mark.parametrize("case", COORDINATES)
def test_drawing_needs_the_photo_that_the_coordinates_are_in(postprocess, case):
    check_coordinates(postprocess, *case)


def test_sizes_may_be_on_a_device(cupy):
    """As those are that `boxsieve.torch` is given in a CUDA tensor."""
    found = dataclasses.replace(boxsieve.postprocess(ROWS, HEAD), image_sizes=cupy.asarray([[7, 9]]))
    assert found.map_arrays(np.copy).image_sizes == ((7, 9),)


def test_a_postprocessor_follows_the_sizes_of_each_call():
    step = boxsieve.Postprocessor(ROWS, dataclasses.replace(HEAD, input_size=(99, 99)))
    assert [step(ROWS, sizes)[0].image_size for sizes in ([(7, 9)], None)] == [(7, 9), (99, 99)]


def test_boxes_of_unknown_origin_are_drawn_on_any_photo():
    tiles = boxsieve.postprocess(ROWS, dataclasses.replace(HEAD, input_size=(99, 99)))
    for found in (boxsieve.postprocess(ROWS, HEAD), boxsieve.merge(tiles, offsets=[(5, 5)])):
        assert np.asarray(found[0].draw(np.zeros((120, 130, 3), np.uint8))).any()


def test_names_read_only_the_entries_in_use():
    class Unlistable(list):
        __iter__ = None

    (found,) = boxsieve.postprocess(ROWS, HEAD)
    assert dataclasses.replace(found, class_names=Unlistable(["cat"])).names == ["1", "cat"]


def test_supervision_gets_names_and_keypoints():
    pytest.importorskip("supervision")
    (found,) = boxsieve.postprocess(ROWS, HEAD)
    assert_same_bits(found.to_supervision().data["keypoints"], found.keypoints)
    assert found.to_supervision().data["class_name"].tolist() == found.names
    assert found.to_supervision("coco").data["class_name"].tolist() == ["bicycle", "person"]


def test_merging_plain_arrays(device):
    parts = [
        ([[0, 0, 10, 10], [50, 50, 60, 60]], [0.5, 0.6], [1, 2]),
        ([], [], []),
        (ROWS[0, :1, :4], [0.9], [1.0]),
    ]
    (merged,) = boxsieve.merge(parts, offsets=[(10, 30), (0, 0), (0, 0)], overlap="ios", device=device)
    assert (merged.indices.tolist(), merged.classes.tolist()) == ([2, 1], [1, 2])


@pytest.mark.parametrize(
    ("part", "pattern"),
    [
        (([[0, 0, 1, 1]], [0.5, 0.6], [0]), r"scores \[n\].*\[2\]"),
        (([[0, 0, 1, 1]], [0.5], [0.5]), "integers"),
        (([[0, 0, 1, 1]], [0.5], ["cat"]), "numbers"),
    ],
)
def test_parts_that_cannot_be_merged(part, pattern):
    with pytest.raises(InvalidInput, match=pattern):
        boxsieve.merge([part])


def test_a_result_comes_back_from_supervision(segmented):
    supervision = pytest.importorskip("supervision")
    with pytest.raises(InvalidInput, match="confidence"):
        boxsieve.merge([supervision.Detections(np.float32([[0, 0, 1, 1]]))])
    oriented = Head("end_to_end", box_format="cxcywhr", class_names="coco")
    others = (
        boxsieve.postprocess(ROWS, HEAD)[0],
        boxsieve.postprocess(np.float32([[[20, 30, 10, 6, 0.9, 2, 0.4]]]), oriented)[0],
    )
    for found in (segmented, *others):
        (merged,) = boxsieve.merge([supervision.Detections.empty(), found.to_supervision()], threshold=1)
        np.testing.assert_allclose(merged.boxes[:, :4], found.boxes[:, :4], atol=1e-4)
        assert_same_bits(merged.keypoints, found.keypoints)
        assert merged.names == found.names
        np.testing.assert_array_equal(merged.masks, found.masks)


def test_images_are_single_objects_to_numpy(segmented):
    for dtype in (None, object):
        assert np.array([segmented, segmented], dtype).tolist() == [segmented, segmented]


def test_a_misspelt_field_cannot_be_set_on_a_head():
    with pytest.raises(dataclasses.FrozenInstanceError):
        HEAD.inputsize = (640, 640)
