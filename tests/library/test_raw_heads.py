"""Undecoded maps give what their decoded export gives, in every form that exporters cut them."""

from dataclasses import replace

import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput, Options
from tests import raw_maps
from tests.compare import assert_close, assert_identical
from tests.library.test_dense_heads import prefiltered
from tests.raw_maps import ANCHORS, SIZE

V8 = Head("yolov8_raw", input_size=SIZE, class_count=19)
V5 = Head("yolov5_raw", input_size=SIZE, class_count=19, anchor_sizes=ANCHORS)
PHOTOS = [(72, 96), (75, 125)]
LAST = {"channels_last": True}

V8_FORMS = {
    "in another order": (lambda maps: maps[::-1], {}),
    "by name": (lambda maps: dict(zip("cab", maps, strict=True)), {}),
    "split": (raw_maps.split, {}),
    "split, with sums, reversed": (lambda maps: raw_maps.split(maps, True)[::-1], {}),
    "with maps of extras": (lambda maps: raw_maps.split(maps, extras_at=83), {}),
    "with maps of sums and extras": (lambda maps: raw_maps.split(maps, True, 83), {}),
    "channels last": (raw_maps.channels_last, LAST),
    "split, channels last": (lambda maps: raw_maps.channels_last(raw_maps.split(maps)), LAST),
    "padded lines": (raw_maps.padded_lines, {}),
    "joined": (lambda maps: np.concatenate([each.reshape(*each.shape[:2], -1) for each in maps], 2), {}),
}
V5_FORMS = {
    "in another order": (lambda maps: maps[::-1], {}),
    "anchors in channels": (raw_maps.anchors_in_channels, {}),
    "channels last": (lambda maps: raw_maps.channels_last(raw_maps.anchors_in_channels(maps)), LAST),
    "padded lines": (lambda maps: raw_maps.padded_lines(raw_maps.anchors_in_channels(maps)), {}),
}
FAMILIES = {
    "v8": (V8, raw_maps.yolov8_maps, raw_maps.decode_yolov8, V8_FORMS),
    "v5": (V5, raw_maps.yolov5_maps, raw_maps.decode_yolov5, V5_FORMS),
}


def decoded_head(head):
    return Head(
        head.layout.removesuffix("_raw"),
        input_size=SIZE,
        class_count=head.class_count,
        extra_count=head.extra_count,
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("multi_label", [False, True])
def test_maps_give_the_decoded_exports_answer(postprocess, family, multi_label):
    head, make, decode, _ = FAMILIES[family]
    head = replace(head, extra_count=2)
    maps, keywords = (
        make(np.random.default_rng(1), 19, 2),
        {"multi_label": multi_label, "image_sizes": PHOTOS},
    )
    found = postprocess(maps, head, **keywords)
    assert found.counts.min() > 3
    assert_close(found, boxsieve.postprocess(decode(maps, 19), decoded_head(head), **keywords), atol=1e-3)
    assert_identical(found, boxsieve.postprocess(maps, head, **keywords))


@pytest.mark.parametrize(
    ("family", "form"), [(name, form) for name in FAMILIES for form in FAMILIES[name][3]]
)
def test_every_form_gives_the_same_bits_whole_and_prefiltered(device, family, form):
    head, make, _, forms = FAMILIES[family]
    head = replace(head, extra_count=2)
    maps = make(np.random.default_rng(2), 19, 2)
    for each in maps:
        each.flat[::997] = np.nan
    expected, (reshape, fields) = boxsieve.postprocess(maps, head), forms[form]
    assert expected.invalid_counts.any()
    head, inputs = replace(head, **fields), reshape(maps)
    assert_identical(boxsieve.postprocess(inputs, head, device=device), expected)
    assert_identical(prefiltered(inputs, head, Options(), device, most_kept=0.7), expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_int8_maps_each_with_its_own_scale(postprocess, family):
    head, make, _, _ = FAMILIES[family]
    stored, fields, values = raw_maps.quantised(make(np.random.default_rng(3), 19))
    expected, head = boxsieve.postprocess(values, head), replace(head, **fields)
    assert_identical(postprocess(stored, head), expected)
    assert_identical(prefiltered(stored, head, Options(), most_kept=1), expected)


@pytest.mark.parametrize("class_count", [1, 32, 64])  # as many as the sum, coefficients and bins have
def test_the_thirteen_outputs_of_a_segmentation_model(postprocess, class_count):
    random = np.random.default_rng(6)
    maps, protos = raw_maps.yolov8_maps(random, class_count, 32), random.normal(size=(2, 32, 16, 24))
    head = replace(V8, class_count=class_count, mask_count=32)
    found = postprocess([*raw_maps.split(maps, True, 64 + class_count), protos], head, image_sizes=PHOTOS)
    decoded = raw_maps.decode_yolov8(maps, class_count), protos
    expected = boxsieve.postprocess(decoded, replace(decoded_head(head), mask_count=32), image_sizes=PHOTOS)
    assert_close(found, expected, atol=1e-3)
    for ours, theirs in zip(found, expected, strict=True):
        assert np.asarray(theirs.masks).any()
        np.testing.assert_array_equal(ours.masks, theirs.masks)


@pytest.mark.parametrize("bin_count", [1, 8])
def test_other_bin_counts_and_keypoints(postprocess, bin_count):
    maps = raw_maps.yolov8_maps(np.random.default_rng(4), 19, 6, bin_count)
    found = postprocess(maps, replace(V8, bin_count=bin_count, keypoint_count=2))
    decoded = raw_maps.decode_yolov8(maps, 19, bin_count, keypoint_count=2)
    expected = boxsieve.postprocess(decoded, replace(decoded_head(V8), keypoint_count=2))
    assert_close(replace(found, extras=expected.extras), expected, atol=1e-3)


def test_maps_that_have_been_through_their_sigmoid(postprocess):
    maps = raw_maps.yolov5_maps(np.random.default_rng(5), 19)
    found = postprocess([raw_maps.sigmoid(each) for each in maps], replace(V5, activation="none"))
    assert_close(found, boxsieve.postprocess(maps, V5), atol=1e-3)


def test_one_cell_worked_by_hand(postprocess):
    maps = [np.full((1, 144, side, side), -20, "f4") for side in (20, 80, 40)]
    maps[1][0, 2:64:16, 10, 10], maps[1][0, 64 + 7, 10, 10] = 20, 3
    (found,) = postprocess(maps, Head("yolov8_raw", input_size=(640, 640)))
    assert (found.classes.tolist(), found.indices.tolist()) == ([7], [810])
    np.testing.assert_allclose([*found.boxes[0], *found.scores], [68, 68, 100, 100, 0.9526], atol=1e-4)


def zeros(*shapes):
    return [np.zeros(shape, "f4") for shape in shapes]


@pytest.mark.parametrize(
    ("inputs", "head", "pattern"),
    [
        (zeros((1, 144, 8400)), "yolov8", "layout yolov8_raw; else set class_count=140"),
        (zeros((1, 83, 9, 12)), V8, "input_size .* no stride that makes 9 x 12"),
        (zeros((1, 8, 12, 83)), V8, "channels_last"),
        (zeros((1, 80, 8, 12)), V8, r"\[B, 83, H, W\].*class_count=16"),
        (zeros((1, 83, 8, 12), (2, 83, 4, 6)), V8, "to match the scores"),
        (zeros((1, 83, 8, 12), (1, 84, 4, 6)), V8, "class_count=20, or .*extra_count=1"),
        (zeros((1, 60, 8, 12), (1, 19, 8, 12)), V8, "bin_count"),
        (zeros((1, 83, 8, 12)), replace(V8, strides=(8, 16)), r"maps for the strides \(8, 16\)"),
        (zeros((1, 64, 8, 12), (1, 1, 8, 12), (1, 51, 8, 12)), replace(V8, class_count=1), "extra_count=51"),
        (zeros((1, 83, 100)), V8, "makes 126 rows, but inputs has 100"),
        (zeros((1, 48, 8, 12), (1, 48, 4, 6)), V5, "anchor_sizes must be pairs for each of the 2 strides"),
        (
            zeros((1, 49, 8, 12), (1, 49, 4, 6), (1, 49, 2, 3)),
            V5,
            r"\[B, 48, H, W\] for 19 classes with 2 anchors",
        ),
        (zeros((1, 3, 8, 12, 24), (1, 3, 4, 6, 24), (1, 3, 2, 3, 24)), V5, r"\[B, 2, H, W, 24\]"),
        (zeros((1, 48, 8, 12), (1, 48, 8, 12)), V5, "anchor_sizes must be pairs for each of the 1 strides"),
    ],
)
def test_shapes_that_contradict_the_head(inputs, head, pattern):
    with pytest.raises(InvalidInput, match=pattern):
        boxsieve.postprocess(inputs, head)


@pytest.mark.parametrize(
    "name",
    [
        "photos",
        "row_numbers",
        "wanted_classes",
        "score_thresholds",
        "iou_thresholds",
        "anchor_sizes",
    ],
)
def test_a_map_cannot_take_the_name_of_a_table_that_would_be_read_in_its_place(name):
    maps = dict(zip([name, "b", "c"], raw_maps.yolov8_maps(np.random.default_rng(0), 19), strict=True))
    with pytest.raises(InvalidInput, match=f"must not be named {name}"):
        boxsieve.postprocess(maps, V8, image_sizes=PHOTOS, classes=[7])
