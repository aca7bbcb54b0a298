import json
import pickle
import signal
import time
from dataclasses import replace
from functools import partial

import ml_dtypes
import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput
from boxsieve.basics.errors import ResultTooLarge
from tests import raw_maps
from tests.compare import assert_same_image, assert_same_images
from tests.library.scenes import pick
from tests.processes import allocating_under
from tests.reference_masks import assert_masks_follow, mask_logits, real_segmentation
from tests.reference_overlap import upright_overlap

HEAD = Head("end_to_end", mask_count=1, input_size=(8, 8))
EVERYWHERE = np.ones((1, 1, 2, 2), "f4")


def solid(*boxes, head=HEAD, **keywords):
    """Detections whose masks fill their boxes."""
    rows = np.float32([[[*box, 0.9 - at / 100, 0, 1] for at, box in enumerate(boxes)]])
    return boxsieve.postprocess((rows, EVERYWHERE), head, **keywords)


def random_case(seed):
    random = np.random.default_rng(seed)
    size, count, keypoint_count = (40, 56), pick(random, 1, 3, 32), pick(random, 0, 2)
    corners = random.uniform(-15, 60, (2, 9, 2))
    boxes = np.dstack([corners, corners + random.uniform(-2, 50, (2, 9, 2))])
    rest = random.normal(size=(2, 9, 3 * keypoint_count + count + pick(random, 0, 2)))
    rows = np.dstack([boxes, random.random((2, 9, 1)), np.zeros((2, 9, 1)), rest]).astype("f4")
    dtype = pick(random, "f4", "f4", "f2", "f8", ml_dtypes.bfloat16)
    protos = random.normal(size=(2, count, *pick(random, (10, 14), (1, 1), (7, 10), (80, 112)))).astype(dtype)
    head = Head(
        "end_to_end",
        mask_count=count,
        keypoint_count=keypoint_count,
        extra_count=rest.shape[2] - 3 * keypoint_count - count,
        input_size=size,
        resize=pick(random, "letterbox", "top_left", "stretch"),
        channels_last=pick(random, False, True),
    )
    given = np.moveaxis(protos, 1, 3).copy() if head.channels_last else protos
    return (rows, given), head, pick(random, None, [(97, 133), (21, 9)]), protos.astype("f8")


def check_random_cases(postprocess):
    for seed in range(16):
        inputs, head, sizes, protos = random_case(seed)
        found = postprocess(inputs, head, image_sizes=sizes, max_detections=None if seed % 2 else 20)
        on_cpu = boxsieve.postprocess(inputs, head, image_sizes=sizes)
        for at, image in enumerate(found):
            assert_masks_follow(image.masks, mask_logits(image, protos[at], head, sizes and sizes[at]))
            assert_same_image(image, on_cpu[at])


def test_masks_follow_their_definition(postprocess):
    check_random_cases(postprocess)


def test_each_build_of_the_cpu_kernels_draws_them(cpu_variant):
    check_random_cases(boxsieve.postprocess)


def test_the_real_segmentation_tensor(postprocess):
    inputs, head, sizes = real_segmentation()
    protos = (np.moveaxis(inputs["protos"], 3, 1).astype("f8") - head.zero_point["protos"]) * head.scale[
        "protos"
    ]
    found = postprocess(inputs, head, image_sizes=sizes)
    assert np.asarray(found[0].masks).any(axis=(1, 2)).all()
    for image, own, size in zip(found, protos, sizes, strict=True):
        assert_masks_follow(image.masks, mask_logits(image, own, head, size))


def test_device_input(cupy):
    inputs, head, sizes, _ = random_case(1)
    found = boxsieve.postprocess(tuple(map(cupy.asarray, inputs)), head, image_sizes=sizes)
    assert_same_images(found, boxsieve.postprocess(inputs, head, image_sizes=sizes))


def test_prototypes_among_raw_maps(postprocess):
    random = np.random.default_rng(0)
    maps, protos = raw_maps.yolov8_maps(random, 5, 3), random.normal(size=(2, 3, 16, 24)).astype("f4")
    head = Head("yolov8_raw", class_count=5, mask_count=3, input_size=raw_maps.SIZE)
    for image, own in zip(postprocess([maps[0], protos, *maps[1:]], head), protos, strict=True):
        assert len(image)
        assert_masks_follow(image.masks, mask_logits(image, own, head))


def test_a_pixel_is_on_if_its_centre_is_in_the_box(device):
    masks = solid([0.5, 1.51, 2.5, 3.51], [5, 5, 3, 9], [-9, -9, 99, 99], device=device)[0].masks
    assert np.argwhere(masks[0]).tolist() == [[2, 0], [2, 1], [3, 0], [3, 1]]
    assert (masks.shape, masks[1].sum(), masks[-1].sum()) == ((3, 8, 8), 0, 64)


def test_a_mask_wider_than_a_strip(postprocess):
    inputs, head, _, protos = random_case(2)
    head, size = replace(head, resize="stretch"), (3, 19001)
    image = postprocess(inputs, head, image_sizes=[size] * 2)[0]
    assert max(crop.shape[1] for _, _, crop in image.masks.crops()) > 4096
    assert_masks_follow(image.masks, mask_logits(image, protos[0], head, size))


def test_no_detections_and_no_images(postprocess):
    assert np.asarray(postprocess((np.zeros((1, 4, 7), "f4"), EVERYWHERE), HEAD)[0].masks).shape == (0, 8, 8)
    assert postprocess((np.zeros((0, 4, 7), "f4"), EVERYWHERE[:0]), HEAD).masks == ()


def decoded_runs(text):
    runs, digits = [], []
    for code in (ord(letter) - 48 for letter in text):
        digits.append(code & 31)
        if code < 32:
            value = sum(digit << 5 * at for at, digit in enumerate(digits)) - (code >> 4 << 5 * len(digits))
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            digits = []
    return runs


def test_run_lengths_give_the_masks_back():
    cases = [
        boxsieve.postprocess(inputs, head, image_sizes=sizes)
        for inputs, head, sizes, _ in map(random_case, range(9))
    ]
    for image in (
        image for found in [solid([0, 0, 8, 8], [1, 0, 3, 8], [1, 1, 1, 1]), *cases] for image in found
    ):
        for mask, coded in zip(np.asarray(image.masks), image.masks.rle(), strict=True):
            runs = decoded_runs(coded["counts"])
            assert (coded["size"], 0 in runs[1:]) == (list(mask.shape), False)
            np.testing.assert_array_equal(np.repeat(np.arange(len(runs)) % 2, runs), mask.T.ravel())


def test_masks_reach_the_exports_and_survive_pickling():
    found = solid([1, 1, 4, 3], [0, 0, 2, 2])
    assert [
        record["segmentation"] for record in json.loads(json.dumps(found.to_coco(None, "classes")))
    ] == found[0].masks.rle()
    assert_same_image(pickle.loads(pickle.dumps(found))[0], found[0])
    pytest.importorskip("supervision")
    assert found[0].to_supervision().mask.sum(axis=(1, 2)).tolist() == [6, 4]


def test_masks_survive_a_greedy_merge(device):
    parts = [solid([4, 0, 8, 3]), solid([0, 0, 4, 3], [5, 5, 7, 8])[0], solid([0, 0, 3, 2])]
    (merged,) = boxsieve.merge(parts, offsets=[(0, 0), (4, 0), (-1, 9)], device=device)
    expected = np.zeros((3, 17, 12), bool)
    expected[0, :3, 4:8] = expected[1, 9:11, :2] = expected[2, 5:8, 9:11] = True
    np.testing.assert_array_equal(merged.masks, expected)


def check_a_cut_mask_is_made_whole(merge):
    parts = [solid([3, 1, 8, 4], [0, 6, 2, 8]), solid([0, 2, 4, 5])]
    (merged,) = merge(parts, offsets=[(0, 0), (5, 0)], method="enclose", overlap="ios", threshold=0.4)
    expected = np.zeros((2, 8, 13), bool)
    expected[0, 1:4, 3:8] = expected[0, 2:5, 5:9] = expected[1, 6:, :2] = True
    assert merged.boxes.tolist() == [[3, 1, 9, 5], [0, 6, 2, 8]]
    np.testing.assert_array_equal(merged.masks, expected)


def test_enclose_makes_a_cut_mask_whole(device):
    check_a_cut_mask_is_made_whole(partial(boxsieve.merge, device=device))


@pytest.mark.parametrize("seed", range(4))
def test_enclose_unites_the_masks_of_each_group(device, seed):
    inputs, head, _, _ = random_case(seed)
    found = boxsieve.postprocess(inputs, head, score_threshold=0, max_detections=None)
    found.boxes[0, 1, 0] = np.nan  # Its mask goes with it.
    offsets, rules = [(0, 0), (11, 3)], {"threshold": 0.2, "overlap": "ios", "device": device}
    (merged,) = boxsieve.merge(found, offsets=offsets, method="enclose", **rules)
    (kept,) = boxsieve.merge(found, offsets=offsets, **rules)
    (every,) = boxsieve.merge(found, offsets=offsets, threshold=1)
    expected = np.asarray(kept.masks)
    for box, mask, index in zip(every.boxes, np.asarray(every.masks), every.indices, strict=True):
        if index not in kept.indices:
            expected[(upright_overlap(box, kept.boxes, "ios") > np.float32(0.2)).argmax()] |= mask
    assert len(merged) < len(every)
    np.testing.assert_array_equal(merged.masks, expected)


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        (lambda found: boxsieve.merge([found], method="fuse"), "greedy.*masks=None"),
        (lambda found: boxsieve.merge([found], offsets=[(0.5, 0)]), "whole pixels"),
        (lambda found: boxsieve.merge([found, replace(found, masks=None)]), "masks"),
        (lambda _: boxsieve.postprocess(np.zeros((1, 1, 7), "f4"), HEAD), r"pass \(output, protos\)"),
        (lambda _: boxsieve.postprocess((np.zeros((1, 1, 6), "f4"), EVERYWHERE), HEAD), "mask_count"),
        (lambda _: boxsieve.postprocess((np.zeros((2, 1, 7), "f4"), EVERYWHERE), HEAD), r"\[2, 1, h, w\]"),
        (lambda _: solid([0, 0, 1, 1], head=replace(HEAD, channels_last=True)), "channels_last"),
        (lambda _: solid([0, 0, 1, 1], head=replace(HEAD, input_size=None)), "input_size"),
        (lambda _: boxsieve.Postprocessor((np.zeros((1, 1, 7), "f4"), EVERYWHERE), HEAD), "call postprocess"),
    ],
)
def test_refusals(call, pattern):
    with pytest.raises(InvalidInput, match=pattern):
        call(solid([0, 0, 4, 4]))


def test_masks_past_the_size_limit_are_refused_before_they_are_allocated(device):
    with allocating_under(2**26), pytest.raises(ResultTooLarge):
        solid(*[[0, 0, 8, 8]] * 5, image_sizes=[(2**16, 2**16)], device=device)


def test_ctrl_c_is_seen_within_a_row_of_a_thin_mask():
    def interrupt(*_):
        raise KeyboardInterrupt

    rows = np.tile(np.float32([0, 0, 8, 8, 0.9, 0, 1]), (1, 16384, 1))
    before, began = signal.signal(signal.SIGVTALRM, interrupt), time.thread_time()
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with pytest.raises(KeyboardInterrupt):
            boxsieve.postprocess(
                (rows, EVERYWHERE),
                replace(HEAD, resize="stretch"),
                image_sizes=[(1, 2**16)],
                max_detections=None,
            )
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert time.thread_time() - began < 0.15  # Processor time, which a busy machine does not stretch.


def test_memory_follows_the_box_and_not_the_photo():
    masks = solid([4, 4, 4.016, 4.016], image_sizes=[(2**16, 2**16)])[0].masks
    ((x, y, crop),) = masks.crops()
    assert (x, y, crop.shape, crop.all()) == (2**15, 2**15, (131, 131), True)
    assert sum(decoded_runs(masks.rle()[0]["counts"])) == 2**32
