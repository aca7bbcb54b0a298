"""A mask for each query, as DETR's and RF-DETR's segmentation models give them; and `masks=False`."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput, Options, engine
from tests import real_tensors
from tests.compare import assert_identical, assert_same_image
from tests.library.scenes import pick
from tests.reference_masks import assert_masks_follow, query_logits, real_segmentation

STORED = real_tensors.load("rfdetr_seg_untrained")
OUTPUTS = {name: STORED[name] for name in ("logits", "pred_boxes", "pred_masks")}
HEAD, OPTIONS = Head("rtdetr", input_size=(128, 192)), Options(score_threshold=0.07)
PHOTO = [(400, 600)]


def check_against_transformers(postprocess, inputs=OUTPUTS):
    for head, sizes, key in ((HEAD, None, "want_masks"), ("rtdetr", PHOTO, "want_masks_photo")):
        (found,) = postprocess(inputs, head, OPTIONS, image_sizes=sizes)
        assert found.classes.tolist() == STORED["want_classes"].tolist()
        is_clear = abs(query_logits(found, STORED["pred_masks"][0], HEAD, sizes and sizes[0])) > 1e-3
        np.testing.assert_array_equal(np.asarray(found.masks)[is_clear], STORED[key][is_clear])
        assert_same_image(found, boxsieve.postprocess(OUTPUTS, head, OPTIONS, image_sizes=sizes)[0])


@pytest.mark.parametrize(
    "inputs",
    [OUTPUTS, [*OUTPUTS.values()], dict(zip(("scores", "boxes", "masks"), OUTPUTS.values(), strict=True))],
)
def test_the_masks_are_those_of_transformers(postprocess, inputs):
    check_against_transformers(postprocess, inputs)


def test_device_input(cupy):
    check_against_transformers(
        boxsieve.postprocess, {name: cupy.asarray(each) for name, each in OUTPUTS.items()}
    )


def blobs(seed):
    """Masks with a patch of noise each, anywhere up to the edges, and some with none."""
    random = np.random.default_rng(seed)
    size = pick(random, (10, 14), (5, 7), (40, 56))
    masks = -random.uniform(0.01, 3, (2, 6, *size))
    for mask in masks.reshape(-1, *size):
        y, x = random.integers(0, size)
        patch = mask[y : y + random.integers(4), x : x + random.integers(1, 9)]
        patch[:] = random.normal(2, 3, patch.shape)
    inputs = {"boxes": random.uniform(0.3, 0.5, (2, 6, 4)), "scores": random.normal(0, 3, (2, 6, 3))}
    inputs["masks"] = masks.astype(pick(random, "f4", "f2", ml_dtypes.bfloat16), order=pick(random, "C", "F"))
    head = Head(
        pick(random, "detr", "rtdetr"),
        input_size=(40, 56),
        resize=pick(random, "stretch", "letterbox", "top_left"),
    )
    return inputs, head, pick(random, None, [(97, 133), (9, 21)])


@pytest.mark.parametrize("seed", range(8))
def test_cropping_loses_no_pixel(postprocess, seed):
    inputs, head, sizes = blobs(seed)
    for at, image in enumerate(postprocess(inputs, head, image_sizes=sizes)):
        assert len(image)
        assert_masks_follow(image.masks, query_logits(image, inputs["masks"][at], head, sizes and sizes[at]))


def test_memory_follows_the_mask_and_not_the_photo(postprocess):
    masks = np.full((1, 2, 100, 100), -1, np.float32)
    masks[0, 0, 70, 20] = 1
    inputs = {"boxes": np.full((1, 2, 4), 0.5), "scores": np.full((1, 2, 1), 3.0), "masks": masks}
    (x, y, crop), (_, _, empty) = postprocess(inputs, "rtdetr", image_sizes=[(5000, 5000)])[0].masks.crops()
    assert (x, y, *crop.shape) == pytest.approx((975, 3475, 101, 101), abs=1)
    assert not empty.size
    assert crop[50, 50]


def test_the_prefilter_keeps_only_the_masks_of_candidates():
    fewer, subset = engine.prepare(OUTPUTS, Head("rtdetr"), OPTIONS).prefilter()
    assert fewer["masks"].shape == (1, len(subset.rows), 32, 48) == (1, 10, 32, 48)


@pytest.mark.parametrize(
    ("change", "pattern"),
    [
        ({"pred_masks": STORED["pred_masks"][:, :49]}, r"masks .* \[1, 50, h, w\]"),
        ({"pred_masks": STORED["pred_masks"][0]}, r"masks .* \[1, 50, h, w\]"),
        ({}, "image_sizes.*input_size.*masks=False"),
    ],
)
def test_refusals(change, pattern):
    with pytest.raises(InvalidInput, match=pattern):
        boxsieve.postprocess(OUTPUTS | change, "rtdetr")


def check_masks_can_be_skipped(postprocess):
    segmented, head, _ = real_segmentation()
    for inputs, own_head in ((segmented, head), (OUTPUTS, HEAD)):
        expected = boxsieve.postprocess(inputs, own_head, OPTIONS)
        for given in (inputs, dict([*inputs.items()][:-1])):
            found = postprocess(given, own_head, OPTIONS, masks=False)
            assert found.masks is None
            assert_identical(found, expected)


def test_masks_can_be_skipped(postprocess):
    check_masks_can_be_skipped(postprocess)


def test_a_postprocessor_can_skip_them():
    step = boxsieve.Postprocessor(OUTPUTS, HEAD, replace(OPTIONS, masks=False))
    assert_identical(step(OUTPUTS), boxsieve.postprocess(OUTPUTS, HEAD, OPTIONS))
