"""Heads, options and results that an earlier release pickled open whole, and work."""

import dataclasses
import pickle
from pathlib import Path

import numpy as np
import pytest

import boxsieve
from tests.compare import assert_identical, assert_same_bits

STORED = pickle.loads((Path(__file__).parents[1] / "data/released_c1254ea/calls.pickle").read_bytes())
CALLS = pytest.mark.parametrize("call", STORED["calls"].values(), ids=STORED["calls"])


@CALLS
def test_heads_and_options_keep_every_field(call):
    for stored, fields in ((call["head"], call["head_fields"]), (call["options"], call["option_fields"])):
        assert {name: getattr(stored, name) for name in fields} == fields
        assert {stored, dataclasses.replace(stored), type(stored)(**fields)} == {stored}


@CALLS
def test_they_give_the_stored_answer(call):
    stored = call["found"]
    today = boxsieve.postprocess(
        call["inputs"], call["head"], call["options"], image_sizes=call["image_sizes"]
    )
    assert_identical(today, stored)
    assert [image.names for image in stored] == [image.names for image in today] == call["names"]
    assert stored.to_coco(category_ids="classes") == today.to_coco(category_ids="classes")
    assert_identical(boxsieve.merge([stored]), boxsieve.merge([today]))


def test_one_image_keeps_its_masks_keypoints_and_names():
    image, batch = STORED["image"], STORED["calls"]["masks and keypoints"]
    assert_same_bits(np.asarray(image.masks), STORED["dense_masks"])
    assert_same_bits(np.asarray(batch["found"][1].masks), STORED["dense_masks"])
    assert_same_bits(image.keypoints, batch["found"][1].keypoints)
    assert (image.names, image[1:].names) == (batch["names"][1], batch["names"][1][1:])
    assert np.asarray(image.draw(np.zeros((80, 70, 3), np.uint8))).any()
