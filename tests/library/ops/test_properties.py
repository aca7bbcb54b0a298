"""Each operator against the reference, with seeded arguments and sizes around every boundary."""

import math
from functools import cache

import numpy as np
import pytest

from tests import conformance, reference_ops
from tests.compare import assert_same_bits, assert_same_outputs
from tests.devices import is_emulated
from tests.library import scenes
from tests.library.scenes import around, clustered_boxes, pick, sprinkle, tied_scores

SIZES = [0, *around(2, 32, 64, 128, 256), 512, 513, 1024, 1025, 2048, 2049]
SCAN_SIZES = [0, *around(2, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192)]
NOT_FINITE = [np.nan, np.inf, -np.inf]


def awkward_boxes(random, shape):
    """Some are flipped, flat or not finite."""
    boxes = clustered_boxes(random, shape)
    for columns in ([2, 1, 0, 3], [2, 3, 0, 1], [0, 1, 0, 3]):
        chosen = random.random(shape) < 0.04
        boxes[chosen] = boxes[chosen][:, columns]
    return sprinkle(random, boxes, NOT_FINITE, pick(random, 0, 0.01))


def awkward_scores(random, shape):
    scores = tied_scores(random, shape) - np.float32(pick(random, 0, 0.25))
    return sprinkle(random, scores, [*NOT_FINITE, -0.0], pick(random, 0, 0.04))


def threshold(random, *more):
    return pick(random, 0.0, 0.1, 0.25, 0.3, 0.5, 0.5, *more)


def table(random, shape):
    """Rows with an id, a score, a box and a payload, and the arguments that say where each is."""
    ids = random.integers(-1, 3, (*shape, 1)) + pick(random, 0, 0, random.integers(0, 2, (*shape, 1)) / 2)
    scores, boxes = awkward_scores(random, (*shape, 1)), awkward_boxes(random, shape)
    payload = random.normal(size=(*shape, pick(random, 0, 3)))
    if random.random() < 0.5:
        parts, columns = [ids, scores, boxes, payload], {"id_index": 0, "score_index": 1, "coord_start": 2}
    else:
        parts, columns = [boxes, scores, ids, payload], {"id_index": 5, "score_index": 4, "coord_start": 0}
    columns["id_index"] = pick(random, columns["id_index"], columns["id_index"], -1)
    return {"data": np.concatenate(parts, axis=-1).astype("f4"), **columns}


def get_valid_counts(random, size):
    arguments = table(random, (pick(random, 1, 3), size))
    del arguments["coord_start"]
    sprinkle(random, arguments["data"], [np.nan], 0.01)
    return arguments | {"score_threshold": pick(random, -np.inf, 0, 0.1, 0.5, 0.99, 2)}


def non_max_suppression(random, size):
    images = pick(random, 1, 2)
    return table(random, (images, size)) | {
        "valid_count": np.int32([size, random.integers(size + 1)][:images]),
        "indices": random.integers(0, 10**6, (images, size), np.int32),
        "max_output_size": pick(random, -1, -1, 0, 1, 33),
        "iou_threshold": threshold(random, 1.0, -0.5, 1.5),
        "force_suppress": pick(random, False, True),
        "top_k": pick(random, -1, -1, 0, size // 2, size + 1),
        "return_indices": pick(random, False, False, True),
        "invalid_to_bottom": pick(random, False, True),
    }


def box_nms(random, size):
    return table(random, (*pick(random, (), (1,), (2,), (2, 1, 1)), size)) | {
        "overlap_thresh": threshold(random, 1.0, -0.5),
        "valid_thresh": pick(random, 0, -1, 0.1),
        "topk": pick(random, -1, -1, -1, size // 2, size + 1),
        "background_id": pick(random, -1, 0, 7),
        "force_suppress": pick(random, False, True),
        "in_format": pick(random, "corner", "center"),
        "out_format": pick(random, "corner", "center"),
    }


def argwhere(random, size):
    shape = random.permutation([size, *pick(random, (), (2,), (1, 3), (1, 1, 2, 1, 1, 1, 2))])
    values = random.integers(1, 100, shape) * (random.random(shape) < pick(random, 0, 0.01, 0.5, 1))
    return {
        "condition": values.astype(
            pick(random, *["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
        )
    }


def sparse_reshape(random, size):
    dtype = pick(random, np.int32, np.int64)
    factors = random.integers(1, 30 if dtype is np.int32 else 1400, 6).tolist()

    def regrouped():
        cuts = np.sort(random.integers(0, 7, pick(random, 0, 1, 2, 4)))
        return np.array(
            [math.prod(part.tolist()) for part in np.split(random.permutation(factors), cuts)], dtype
        )

    prev_shape, new_shape = regrouped(), regrouped()
    if random.random() < 0.5:
        new_shape[random.integers(len(new_shape))] = -1
    indices = random.integers(0, prev_shape, (size, len(prev_shape)), dtype)
    indices[:1] = prev_shape - 1
    return {"sparse_indices": indices, "prev_shape": prev_shape, "new_shape": new_shape}


def nms(random, size):
    boxes, scores = awkward_boxes(random, (size,)), awkward_scores(random, size)
    return {"boxes": boxes, "scores": scores, "iou_threshold": threshold(random, -0.5, 0.7)}


def batched_nms(random, size):
    groups = pick(random, [0, 1, 2], [-1, 2**32 - 1, 2**63 - 1, -(2**63), 0, 2**32], range(size + 1))
    return nms(random, size) | {"idxs": random.choice(np.int64(groups), size)}


def onnx_nms(random, size):
    images = pick(random, 1, 2)
    return {
        "boxes": awkward_boxes(random, (images, size)),
        "scores": awkward_scores(random, (images, pick(random, 1, 3), size)),
        "max_output_boxes_per_class": pick(random, 1, 5, 33, 2**31 - 1, 2**63 - 1, pick(random, 0, -1)),
        "iou_threshold": threshold(random),
        "score_threshold": pick(random, None, 0.0, 0.5),
        "center_point_box": pick(random, 0, 1),
    }


def combined_nms(random, size):
    images, classes = pick(random, 1, 2), pick(random, 1, 3)
    return {
        "boxes": awkward_boxes(random, (images, size, pick(random, 1, classes))) / 64,
        "scores": awkward_scores(random, (images, size, classes)) * np.float32(pick(random, 1, -4)),
        "max_output_size_per_class": pick(random, 1, 5, 33, 1000),
        "max_total_size": pick(random, 1, 20, 65, 400),
        "iou_threshold": threshold(random, 1.0),
        "score_threshold": pick(random, -np.inf, -np.inf, 0.25),
        "pad_per_class": pick(random, False, True),
        "clip_boxes": pick(random, False, True),
    }


def soft_nms(random, size):
    sigma = pick(random, 0.0, 0.25, 0.5)
    return {
        "boxes": awkward_boxes(random, (size,)),
        "scores": random.random(size, "f4") if sigma else awkward_scores(random, size),
        "max_output_size": pick(random, 0, 1, 33, 70, 70, 2**31 - 1 if size < 100 else 40),
        "iou_threshold": threshold(random, 1.0),
        "score_threshold": pick(random, -np.inf, 0.05, 0.5),
        "soft_nms_sigma": sigma,
    }


@cache
def solved(operator, size, seed):
    arguments = globals()[operator](np.random.default_rng([size, seed]), size)
    return arguments, getattr(reference_ops, operator)(**arguments)


def check(ops, operator, size, seed=0):
    arguments, expected = solved(operator, size, seed)
    try:
        result = getattr(ops, operator)(**arguments)
        if operator in ("soft_nms", "combined_nms"):
            # These return the scores that they ranked, in which -0.0 is 0.0.
            rtol = 1e-5 if arguments.get("soft_nms_sigma") else 0
            np.testing.assert_allclose(result[1], expected[1], rtol=rtol, strict=True)
            result, expected = result[:1] + result[2:], expected[:1] + expected[2:]
        assert_same_outputs(result, expected)
    except Exception as error:
        shown = {name: getattr(value, "shape", value) for name, value in arguments.items()}
        error.add_note(f"{operator}, size {size}, seed {seed}: {shown}")
        raise


@pytest.mark.parametrize("operator", conformance.OPERATORS)
def test_sizes_around_each_boundary(ops, operator):
    for size in SCAN_SIZES if operator in ("get_valid_counts", "argwhere", "sparse_reshape") else SIZES:
        check(ops, operator, size)


@pytest.mark.parametrize("operator", conformance.OPERATORS)
def test_every_argument(ops, operator):
    for seed in range(1, 30):
        check(ops, operator, 40, seed)


def test_compaction_of_a_million_rows(ops, device):
    count = 70_001 if is_emulated(device) else 1_000_003
    data = np.random.default_rng(0).normal(size=(1, count, 2)).astype("f4")
    assert_same_outputs(ops.get_valid_counts(data), reference_ops.get_valid_counts(data))
    assert_same_bits(ops.argwhere(data > 1), reference_ops.argwhere(data > 1))


@pytest.mark.parametrize("operator", ["nms", "batched_nms", "non_max_suppression", "box_nms"])
@pytest.mark.parametrize("iou_threshold", [0.25, -0.5])
def test_each_operators_own_rule_holds_in_a_large_spread_scene(ops, operator, iou_threshold):
    boxes, scores = scenes.large_scene(scenes.degenerate, 2_500)
    boxes, ids = np.round(boxes / 4), np.arange(len(boxes)) % 2
    data = np.column_stack([ids, scores, boxes]).astype("f4")[None]
    arguments = {
        "nms": (boxes, scores),
        "batched_nms": (boxes, scores, ids),
        "non_max_suppression": (data, np.int32([len(ids)]), np.arange(len(ids), dtype="i4")[None], -1),
        "box_nms": (data,),
    }[operator]
    expected = getattr(reference_ops, operator)(*arguments, iou_threshold)
    assert_same_outputs(getattr(ops, operator)(*arguments, iou_threshold), expected)
