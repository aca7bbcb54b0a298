"""The dense rule and its families, against trained models' own code and published decodes in NumPy."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput, Options, engine
from tests import dense_models
from tests.compare import assert_identical
from tests.raw_maps import sigmoid

SIZE = (72, 104)
EVERY_BOX = Options(method="none", max_detections=None)


def prefiltered(inputs, head, options, device="cpu", most_kept=0.5):
    fewer, subset = engine.prepare(inputs, head, options).prefilter()
    assert len(subset.rows) < most_kept * subset.row_count
    request = engine.prepare(fewer, head, options, row_subset=subset)
    return engine.run([request], engine.backend_for(device))[0]


@pytest.mark.parametrize("family", dense_models.FAMILIES)
def test_each_family_finds_what_its_own_code_finds(device, family):
    outputs, head, options = dense_models.call_of(family)
    expected = boxsieve.postprocess(outputs, head, options)
    dense_models.check(expected, family)
    for inputs in (list(outputs.values()), dict(sorted(outputs.items(), reverse=True))):
        assert_identical(boxsieve.postprocess(inputs, head, options, device=device), expected)
    assert_identical(prefiltered(outputs, head, options, device), expected)


def cells(strides, anchor_counts, offset):
    """Each row's point, stride, grid and anchor."""
    rows = [
        ((x + offset) * stride, (y + offset) * stride, stride, grid, anchor)
        for grid, (stride, count) in enumerate(zip(strides, anchor_counts, strict=True))
        for y, x, anchor in product(range(-(-SIZE[0] // stride)), range(-(-SIZE[1] // stride)), range(count))
    ]
    table = np.array(rows)
    return table[:, :2], table[:, 2:3], *table[:, 3:].T.astype(int)


def logits(random, *shape):
    return np.where(random.random(shape) < 0.08, random.normal(2, 1, shape), -8).astype("f4")


def by_stride(array, grids):
    return [array[:, grids == grid] for grid in np.unique(grids)]


def as_maps(array, grids, strides, channels_last=False):
    maps = [
        each.reshape(len(each), -(-SIZE[0] // stride), -(-SIZE[1] // stride), -1)
        for each, stride in zip(by_stride(array, grids), strides, strict=True)
    ]
    return maps if channels_last else [np.ascontiguousarray(each.transpose(0, 3, 1, 2)) for each in maps]


def from_sides(points, distances):
    return np.concatenate([points - distances[..., :2], points + distances[..., 2:]], -1)


def from_centres(centres, sizes):
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)


def mean_of_bins(bins):
    weights = np.exp(bins.reshape(*bins.shape[:2], 4, -1))
    return weights @ np.arange(weights.shape[-1]) / weights.sum(-1)


def assert_decoded(found, boxes, scores, keypoints=None, multi_label=False):
    for at, image in enumerate(found):
        passing = scores[at] > 0.25
        assert len(image) == (passing.sum() if multi_label else passing.any(1).sum()) > 3
        np.testing.assert_allclose(image.scores, scores[at, image.indices, image.classes], atol=1e-6)
        np.testing.assert_allclose(image.boxes, boxes[at, image.indices], rtol=1e-5, atol=1e-3)
        if keypoints is not None:
            np.testing.assert_allclose(image.keypoints[..., :2], keypoints[at, image.indices], atol=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_the_rule_in_every_form(device, seed):
    random, strides, counts = np.random.default_rng(seed), (8, 12, 32), (2, 1, 3)
    coding, unit = ("sides", "size", "log_size")[seed % 3], ("pixel", "stride", "anchor", "anchor")[seed % 4]
    y_first, takes_root, in_box, has_bins = random.random(4) < 0.5
    bin_count, variances = (5 if has_bins else 1, None) if coding == "sides" else (1, (0.1, 0.2))
    sizes = [random.uniform(5, 60, (count, 2)).tolist() for count in counts]
    head = Head(
        "dense",
        input_size=SIZE,
        strides=strides,
        cell_offset=seed % 2 / 2,
        coding=coding,
        unit=unit,
        bin_count=bin_count,
        variances=variances,
        activation="sigmoid",
        box_format="yxyx" if y_first else None,
        score_rule="sqrt" if takes_root else None,
        keypoint_origin="box" if in_box else None,
        **{"anchor_sizes": sizes} if unit == "anchor" else {"anchors_per_cell": counts},
    )
    points, stride, grids, anchors = cells(strides, counts, head.cell_offset)
    shape = 2, len(points)
    inputs = {
        "boxes": random.normal(2, 1, (*shape, 4 * bin_count)).astype("f4"),
        "scores": logits(random, *shape, 3),
        "objectness": random.normal(1, 2, (*shape, 1)).astype("f2"),
        "keypoints": random.normal(size=(*shape, 6)).astype("f4"),
    }

    units = {
        "pixel": 1,
        "stride": stride,
        "anchor": np.array([sizes[g][a] for g, a in zip(grids, anchors, strict=True)]),
    }[unit]
    order, (v0, v1) = slice(None, None, -1 if y_first else 1), variances or (1, 1)
    numbers = mean_of_bins(inputs["boxes"]) if bin_count > 1 else inputs["boxes"].astype("f8")
    first, second = numbers[..., :2][..., order], numbers[..., 2:][..., order]
    boxes = from_centres(
        points + first * v0 * units, (second if coding == "size" else np.exp(second * v1)) * units
    )
    if coding == "sides":
        boxes = from_sides(points, np.concatenate([first * units, second * units], -1))
    told = np.moveaxis(inputs["keypoints"].reshape(*shape, 3, 2)[..., order], 2, 0)
    keypoints = (
        boxes[..., :2] + told * (boxes[..., 2:] - boxes[..., :2]) if in_box else points + told * v0 * units
    )
    scores = (sigmoid(inputs["scores"]) * sigmoid(inputs["objectness"].astype("f8"))) ** (
        0.5 if takes_root else 1
    )

    expected = boxsieve.postprocess(inputs, head, EVERY_BOX)
    assert_decoded(expected, boxes, scores, np.moveaxis(keypoints, 0, 2))
    lists = {name: by_stride(array, grids) for name, array in inputs.items()}
    maps = {name: as_maps(array, grids, strides) for name, array in inputs.items()}
    last = {name: as_maps(array, grids, strides, True) for name, array in inputs.items()}
    mixed = {"boxes": inputs["boxes"], "scores": maps["scores"], "objectness": lists["objectness"]} | {
        "keypoints": maps["keypoints"][::-1]
    }
    for form in (inputs, lists, maps, mixed, last):
        told_head = replace(head, channels_last=form is last)
        assert_identical(boxsieve.postprocess(form, told_head, EVERY_BOX, device=device), expected)
        assert_identical(prefiltered(form, told_head, EVERY_BOX), expected)


def test_scrfd_without_a_batch_axis_and_with_or_without_keypoints(postprocess):
    random, (points, stride, grids, _) = np.random.default_rng(0), cells((8, 16, 32), (2, 2, 2), 0)
    scores, sides = sigmoid(logits(random, 1, len(points), 1)), random.random((1, len(points), 4), "f4")
    offsets = random.normal(size=(1, len(points), 10)).astype("f4")
    outputs = [each[0] for array in (scores, sides, offsets) for each in by_stride(array, grids)]
    keypoints = points[:, None] + offsets.reshape(1, -1, 5, 2) * stride[:, None]
    head, boxes = Head("scrfd", input_size=SIZE), from_sides(points, sides * stride)
    assert_decoded(postprocess(outputs, head, EVERY_BOX), boxes, scores, keypoints)
    assert_decoded(postprocess(outputs[:6], head, EVERY_BOX), boxes, scores)


@pytest.mark.parametrize(("strides", "offset"), [(None, 0), ((8, 16, 32), 0.5)], ids=["plus", "first"])
def test_nanodet_joined_or_by_stride(postprocess, strides, offset):
    random, head = np.random.default_rng(0), Head("nanodet", input_size=SIZE, strides=strides)
    strides = strides or (8, 16, 32, 64)
    points, stride, grids, _ = cells(strides, (1,) * len(strides), offset)
    scores, bins = sigmoid(logits(random, 2, len(points), 80)), random.normal(size=(2, len(points), 32))
    boxes = from_sides(points, mean_of_bins(bins) * stride)
    for outputs in (np.dstack([scores, bins]), by_stride(scores, grids) + by_stride(bins, grids)):
        assert_decoded(postprocess(outputs, head, EVERY_BOX), boxes, scores, multi_label=True)


@pytest.mark.parametrize("class_count", [4, 80])
def test_rtmdet_as_its_head_returns_it(postprocess, class_count):
    random, strides = np.random.default_rng(0), (8, 16, 32)
    points, _, grids, _ = cells(strides, (1,) * 3, 0)
    scores, sides = logits(random, 2, len(points), class_count), random.uniform(0, 50, (2, len(points), 4))
    outputs = tuple(tuple(as_maps(array, grids, strides)) for array in (scores, sides))
    found = postprocess(outputs, Head("rtmdet", input_size=SIZE), EVERY_BOX)
    assert_decoded(found, from_sides(points, sides), sigmoid(scores), multi_label=True)


def test_efficientdet_spreads_its_anchors_over_the_input(postprocess):
    random, strides = np.random.default_rng(0), (8, 16, 32, 64, 128)
    _, _, grids, _ = cells(strides, (9,) * 5, 0)
    anchors = []
    for stride in strides:
        steps = np.divide(SIZE, np.ceil(np.divide(SIZE, stride)))
        for y, x, octave, aspect in product(
            *(np.arange(step / 2, side, step) for step, side in zip(steps, SIZE, strict=True)),
            range(3),
            (1, 2, 0.5),
        ):
            anchors.append([x, y, *(4 * steps[::-1] * 2 ** (octave / 3) * [aspect**0.5, aspect**-0.5])])
    centres, sizes = np.hsplit(np.array(anchors), 2)
    scores, deltas = logits(random, 1, len(sizes), 2), random.normal(0, 0.5, (1, len(sizes), 4))
    outputs = [each for array in (scores, deltas) for each in as_maps(array, grids, strides, True)]
    found = postprocess(outputs, Head("efficientdet", input_size=SIZE, channels_last=True), EVERY_BOX)
    assert_decoded(
        found,
        from_centres(centres + deltas[..., 1::-1] * sizes, np.exp(deltas[..., :1:-1]) * sizes),
        sigmoid(scores),
    )


def test_retinaface_without_its_softmax(postprocess):
    outputs, head, options = dense_models.call_of("retinaface")
    outputs["conf"] = np.log(outputs["conf"].clip(1e-30)) + 3
    dense_models.check(postprocess(outputs, replace(head, activation="softmax"), options), "retinaface")


def test_retinaface_has_one_class_under_its_softmax():
    outputs, head, options = dense_models.call_of("retinaface")
    outputs["conf"] = np.zeros((*outputs["conf"].shape[:2], 5), "f4")
    with pytest.raises(InvalidInput, match="class_count must be 1"):
        boxsieve.postprocess(outputs, replace(head, activation="softmax", class_count=4), options)


def test_tflites_four_outputs_in_each_order(postprocess):
    boxes = np.float32([[[0.1, 0.3, 0.4, 0.9], [0.1, 0.3, 0.4, 0.9], [9, 9, 99, 99]]])
    classes, scores, count = np.float32([[17, 0, 3]]), np.float32([[0.9, 0.8, 77]]), np.float32([2])
    names = [f"StatefulPartitionedCall:{at}" for at in range(4)]
    by_name = dict(zip(names, (count, scores, classes, boxes), strict=True))
    signed = {f"output_{at}": each for at, each in enumerate(by_name.values())}
    lists = [boxes, classes, scores, count], [scores, boxes, count, classes], list(by_name.values())
    with pytest.raises(InvalidInput, match="has a score in its place"):
        postprocess([boxes, scores, 0 * classes, count], "tflite")
    for outputs in (*lists, by_name, dict(reversed(signed.items()))):
        (found,) = postprocess(outputs, "tflite", image_sizes=[(400, 1000)])
        assert found.classes.tolist() == [17, 0]
        np.testing.assert_allclose(found.boxes, [[300, 40, 900, 160]] * 2, atol=1e-3)


@pytest.mark.parametrize(
    ("family", "fields", "pattern"),
    [
        ("picodet", {"bin_count": 17}, "set bin_count=8"),
        ("picodet", {"class_count": 80}, "set class_count=10"),
        ("picodet", {"keypoint_count": 5}, "keypoint_count is set, but inputs has no keypoints"),
        ("picodet", {"score_rule": "sqrt"}, "score_rule is sqrt, but inputs has no objectness"),
        ("yunet", {"input_size": (320, 320)}, "input_size .* 6400 rows"),
        ("yunet", {"keypoint_count": 6}, "keypoint_count"),
        ("yunet", {"bin_count": 8}, "bin_count applies only to sides"),
        ("yunet", {"unit": "anchor"}, "anchor_sizes"),
        ("yunet", {"strides": (32, 16, 8)}, "strides must rise"),
        ("retinaface", {"anchors_per_cell": 3}, "anchors_per_cell contradicts"),
        ("retinaface", {"class_count": 2}, "set class_count=1"),
        ("retinaface", {"input_size": (640, 640)}, "input_size"),
        ("retinaface", {"activation": "softmax"}, "activation would be applied twice"),
        ("centerface", {"activation": "sigmoid"}, "activation would be applied twice"),
        ("centerface", {"channels_last": True}, "channels_last"),
        ("blazeface", {"activation": "none"}, "activation is none"),
        ("blazeface", {"anchors_per_cell": 2}, "input_size"),
    ],
)
def test_a_field_that_contradicts_the_outputs_is_refused(family, fields, pattern):
    outputs, head, options = dense_models.call_of(family)
    with pytest.raises(InvalidInput, match=pattern):
        boxsieve.postprocess(outputs, replace(head, **fields), options)


def test_a_dense_head_asks_for_its_rule():
    with pytest.raises(InvalidInput, match="needs strides, cell_offset, coding, unit"):
        Head("dense", input_size=SIZE)
