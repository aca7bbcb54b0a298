import dataclasses
import functools
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boxsieve
from boxsieve import Detections, Head, InvalidInput, engine
from tests import reference_merge
from tests.compare import assert_identical, assert_same_bits
from tests.library import scenes
from tests.processes import allocating_under

METHODS = ["greedy", "enclose", "fuse"]


def found(rows, head="rows"):
    """Rows of box, score and class, for one image or a batch, as detections that nothing has thinned."""
    rows = np.array(rows, np.float32, ndmin=3)
    return boxsieve.postprocess(rows, head, method="none", score_threshold=-np.inf, max_detections=None)


def random_part(random, count, image_count=1, spread=60):
    shape = (image_count, count)
    boxes, scores = scenes.clustered_boxes(random, shape, spread), scenes.tied_scores(random, shape)
    return found(np.dstack([boxes, scores, random.integers(-1, 3, shape)]))


def flattened(parts, offsets, weights):
    images = [image for part in parts for image in part]
    boxes = [
        image.boxes + np.float32([*offset, *offset]) for image, offset in zip(images, offsets, strict=True)
    ]
    scores = [image.scores * np.float32(weight) for image, weight in zip(images, weights, strict=True)]
    return np.concatenate(boxes), np.concatenate(scores), np.concatenate([image.classes for image in images])


def check_against_reference(device, parts, offsets, weights, **rules):
    merged = boxsieve.merge(
        parts, offsets=offsets, weights=weights, bounded_scores=False, device=device, **rules
    )
    boxes, scores, classes = flattened(parts, offsets, weights)
    leaders, merged_boxes, merged_scores = reference_merge.merge(
        boxes, scores, classes, weights=weights, **rules
    )
    assert_same_bits(merged.indices[0], leaders)
    assert_same_bits(merged.classes[0], classes[leaders])
    assert_same_bits(merged.boxes[0], merged_boxes)
    assert_same_bits(merged.scores[0], merged_scores + 0)
    assert (merged.counts.tolist(), merged.valid_counts.tolist()) == ([len(leaders)], [len(scores)])


@given(
    seed=st.integers(0, 2**32),
    method=st.sampled_from(METHODS),
    overlap=st.sampled_from(["iou", "ios"]),
    threshold=st.sampled_from([0, 0.3, 0.5, 1]),
    class_agnostic=st.booleans(),
)
def test_random_sources_match_the_reference(device, seed, **rules):
    random = np.random.default_rng(seed)
    parts = [random_part(random, scenes.pick(random, 0, 1, 33, 70), image_count) for image_count in (2, 1)]
    offsets, weights = random.integers(-20, 20, (3, 2)), random.choice([0.5, 1, 3], 3).tolist()
    check_against_reference(device, parts, offsets, weights, **rules)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("overlap", ["iou", "ios"])
def test_a_scene_large_enough_for_the_spatial_grid(device, method, overlap):
    random = np.random.default_rng(5)
    count = 1500 if device == "cpu" else 300
    boxes = scenes.spread(random, count)
    parts = [
        found(
            scenes.as_rows(
                boxes + random.normal(0, 2, boxes.shape), random.random(count), np.arange(count) % 2
            )
        )
        for _ in range(2)
    ]
    rules = {"method": method, "overlap": overlap, "threshold": 0.6, "class_agnostic": False}
    check_against_reference(device, parts, [(0, 0)] * 2, [1, 2], **rules)


def test_an_object_cut_by_a_tile_edge_is_enclosed(device):
    left, right = found([[60, 10, 100, 50, 0.9, 2]]), found([[0, 12, 30, 50, 0.8, 2], [70, 0, 80, 9, 0.4, 2]])
    merged = boxsieve.merge(
        [left, right], offsets=[(0, 0), (80, 0)], method="enclose", overlap="ios", device=device
    )
    assert merged[0].boxes.tolist() == [[60, 10, 110, 50], [150, 0, 160, 9]]
    assert merged[0].indices.tolist() == [0, 2]


def test_fusion_weighs_boxes_and_marks_down_what_one_model_missed(device):
    first, second = found([[0, 0, 10, 10, 0.5, 0], [50, 50, 60, 60, 1, 0]]), found([[2, 0, 12, 10, 0.5, 0]])
    merged = boxsieve.merge([first, second], weights=[1, 3], method="fuse", device=device)[0]
    assert merged.boxes.tolist() == [[1.5, 0, 11.5, 10], [50, 50, 60, 60]]
    assert merged.scores.tolist() == [0.5, 0.25]


def check_classes_match_by_name(postprocess, merge):
    def merged(*sources):
        rows = [np.float32([[[0, 0, 9, 9, 0.5, label]]]) for _, label in sources]
        heads = [Head("rows", class_names=names) for names, _ in sources]
        return merge(list(map(postprocess, rows, heads)))

    pets, walkers = ["cat", "dog"], ["dog", "person"]
    assert merged((pets, 1), (walkers, 0))[0].names == ["dog"]
    assert merged((pets, 0), (walkers, 0))[0].names == ["cat", "dog"]
    assert merged((pets, 1), (walkers, 1))[0].names == ["dog", "person"]
    assert merged((pets, 1), (walkers, 1), (None, 2))[0].names == ["dog", "person", "2"]
    assert merged((pets, 1), (None, 1))[0].names == ["dog"]
    assert merged(("coco", 41), ("coco91", 47)).to_coco()[0]["category_id"] == 47
    return merged((pets, 0), (walkers, 1)), merged((["crane"] * 2, 0), (["crane"] * 2, 1))


def test_classes_match_by_name(device):
    merge = functools.partial(boxsieve.merge, device=device)
    union, twins = check_classes_match_by_name(boxsieve.postprocess, merge)
    assert union.class_names == {0: "cat", 1: "dog", 2: "person"}
    assert twins.classes.tolist() == [[0, 1]]


def test_renumbered_parts_stay_on_the_device(cupy):
    def on_device(rows, head):
        return boxsieve.postprocess(cupy.asarray(rows), head)

    union, _ = check_classes_match_by_name(on_device, boxsieve.merge)
    assert isinstance(union.classes, cupy.ndarray)


def test_the_cost_counts_parts():
    few, many = (engine.prepare_merge([found(np.empty((0, 6)))] * count, None, None) for count in (1, 100))
    assert many.cost.work == 100 * few.cost.work > 0


def pose_parts():
    head = Head("rows", keypoint_count=1, extra_count=1)
    rows = [[[0, 0, 9, 9, 0.9, 2**24, 3, 4, 0.5, 77]], [[1, 0, 9, 9, 0.8, 2**24, 5, 6, 0.25, 88]]]
    return found(rows, head), {"offsets": [(100, 200), (100, 200)]}


def test_keypoints_move_with_their_boxes_and_extras_stay(device):
    part, placement = pose_parts()
    merged = boxsieve.merge([part], device=device, **placement)[0]
    assert merged.keypoints.tolist() == [[[103, 204, 0.5]]]
    assert merged.extras.tolist() == [[3, 4, 0.5, 77]]
    assert merged.classes.tolist() == [2**24]


def rotated_parts():
    head = Head("rows", box_format="cxcywhr", score_index=5, id_index=6)
    rows = [
        [[50, 50, 100, 4, 0.75, 0.9, 0]],
        [[40, 50, 100, 4, -0.75, 0.8, 0]],
        [[50, 40, 100, 4, 0.75, 0.7, 0]],
    ]
    return found(rows, head), {"offsets": [(0, 0), (10, 0), (0, 10)]}


def test_rotated_boxes_move_by_their_centres(device):
    part, placement = rotated_parts()
    merged = boxsieve.merge(part, device=device, **placement)[0]
    assert merged.boxes.tolist() == [[50, 50, 100, 4, 0.75], [50, 50, 100, 4, -0.75]]


@pytest.mark.parametrize(
    ("make", "method"), [(rotated_parts, "greedy"), *((pose_parts, method) for method in METHODS)]
)
def test_parts_on_the_device_are_merged_there(cupy, make, method):
    part, placement = make()
    resident = Detections(**{name: cupy.asarray(array) for name, array in vars(part).items()})
    merged = boxsieve.merge([resident[0], *list(part)[1:]], method=method, **placement)
    assert all(isinstance(array, cupy.ndarray) for array in vars(merged).values())
    assert_identical(merged, boxsieve.merge([part], method=method, **placement))


def test_what_a_source_lost_stays_on_record(device):
    rows = np.float32([[[0, 0, 1, 1, 0.9, 0], [5, 5, 6, 6, 0.8, 0], [0, 0, 1, 1, np.nan, 0]]])
    lossy, whole = boxsieve.postprocess(rows, "rows", max_detections=1), found(rows[:, :2])
    merged = boxsieve.merge([whole, lossy, lossy], device=device)[0]
    assert (merged.valid_count, merged.invalid_count, merged.truncated) == (4, 2, True)
    assert not boxsieve.merge([whole], device=device)[0].truncated


@pytest.mark.parametrize("method", METHODS)
def test_memory_is_linear(method):
    random = np.random.default_rng(0)
    count = 70_000
    part = found(scenes.as_rows(scenes.spread(random, count), random.random(count)))
    boxsieve.merge([found([[0, 0, 1, 1, 1, 0]])], method=method)
    with allocating_under(300 * count):
        boxsieve.merge([part], method=method)


ONE_ROW = [0, 0, 1, 1, 0.5, 0]
ONE = found(ONE_ROW)


@pytest.mark.parametrize(
    ("parts", "arguments", "message"),
    [
        ([], {}, "at least one image"),
        (7, {}, "parts must be a list of Detections"),
        ([np.zeros((1, 6))], {}, r"parts\[0\] must be a boxsieve.Detections"),
        ([ONE, ONE], {"offsets": [(0, 0)]}, r"an \(x, y\) for each of the 2 images"),
        ([ONE, ONE], {"offsets": (0, 0)}, r"offsets must be an \(x, y\) for each"),
        ([ONE], {"offsets": [(np.nan, 0)]}, r"offsets\[0\]\[0\]"),
        ([ONE], {"weights": [0]}, r"weights\[0\]"),
        ([ONE], {"method": "wbf"}, "greedy, enclose, fuse"),
        ([ONE], {"overlap": "diou"}, "iou, ios"),
        ([ONE], {"threshold": 50}, "from 0 to 1"),
        (itertools.repeat(None), {}, "parts must be at most 10,000"),
        ([found(ONE_ROW, Head("rows", input_size=(side, side))) for side in (8, 9)], {}, "image_sizes"),
        ([ONE, pose_parts()[0]], {}, "same kind of head"),
        ([rotated_parts()[0]], {"method": "fuse"}, "for rotated boxes"),
        ([dataclasses.replace(ONE, counts=np.int32([2]))], {}, r"counts\[0\] must be from 0 to 1"),
        ([dataclasses.replace(ONE, boxes=np.zeros((1, 1, 4)))], {}, "boxes must be float32"),
    ],
)
def test_bad_input_is_named(parts, arguments, message):
    with pytest.raises(InvalidInput, match=message):
        boxsieve.merge(parts, **arguments)


def model_outputs(model_count=3, count=120):
    """Several models' views of the same objects, in [0, 1], with distinct scores."""
    random = np.random.default_rng(3)
    low = random.uniform(0.05, 0.8, (count, 2))
    objects, classes = (
        np.hstack([low, low + random.uniform(0.04, 0.12, (count, 2))]),
        random.integers(0, 3, count),
    )
    return [
        found(scenes.as_rows(objects + random.normal(0, 0.006, objects.shape), random.random(count), classes))
        for _ in range(model_count)
    ]


@pytest.mark.parametrize("overlap", ["iou", "ios"])
def test_greedy_and_enclose_group_boxes_as_sahi_does(device, overlap):
    combine = pytest.importorskip("sahi.postprocess.combine")
    parts = model_outputs()
    boxes, scores, classes = flattened(parts, [(0, 0)] * 3, [1] * 3)
    rows = np.column_stack([boxes, scores, classes]).astype(np.float32)

    kept = boxsieve.merge(parts, overlap=overlap, device=device)[0]
    assert sorted(kept.indices) == sorted(combine.batched_nms(rows, overlap.upper(), 0.5))
    groups = combine.batched_greedy_nmm(rows, overlap.upper(), 0.5)
    enclosed = boxsieve.merge(parts, method="enclose", overlap=overlap, device=device)[0]
    assert sorted(enclosed.indices) == sorted(groups)
    for leader, box in zip(enclosed.indices, enclosed.boxes, strict=True):
        members = boxes[[leader, *groups[leader]]]
        assert box.tolist() == [*members[:, :2].min(axis=0), *members[:, 2:].max(axis=0)]


def test_fuse_agrees_with_ensemble_boxes(device):
    peer = pytest.importorskip("ensemble_boxes")
    parts, weights = model_outputs(), [2, 1, 1.5]
    columns = ([getattr(part[0], name) for part in parts] for name in ("boxes", "scores", "classes"))
    boxes, scores, classes = peer.weighted_boxes_fusion(*columns, weights=weights, iou_thr=0.55)
    fused = boxsieve.merge(parts, weights=weights, method="fuse", threshold=0.55, device=device)[0]
    np.testing.assert_array_equal(fused.classes, classes)
    np.testing.assert_allclose(fused.scores, scores, rtol=1e-5)
    np.testing.assert_allclose(fused.boxes, boxes, atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_bounded_scores_do_not_pass_one(device, method):
    parts = [found([0, 0, 10, 10, 0.8, 0])] * 2
    merged = boxsieve.merge(parts, weights=[2, 1], method=method, device=device)
    assert merged.scores.tolist() == [[np.float32(0.8)]]


@pytest.mark.parametrize(("method", "first"), [("greedy", 0.5), ("enclose", 0.75), ("fuse", 0.55)])
def test_bounded_scores_change_nothing_else(device, method, first):
    """The weighted scores are 2 and 0.75 for one object, and 1 for another."""
    parts = [found([[0, 0, 10, 10, 0.5, 0], [50, 50, 60, 60, 0.25, 0]]), found([1, 0, 11, 10, 0.75, 0])]
    free, bounded = (
        boxsieve.merge(parts, weights=[4, 1], method=method, bounded_scores=bound, device=device)
        for bound in (False, True)
    )
    np.testing.assert_allclose(bounded.scores, [[first, 0.2 if method == "fuse" else 0.25]], rtol=1e-6)
    assert_identical(dataclasses.replace(bounded, scores=free.scores), free)
