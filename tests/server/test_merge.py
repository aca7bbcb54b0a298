import asyncio
import re

import numpy as np
import pytest

import boxsieve
from boxsieve_client import AsyncClient, Frame
from boxsieve_protos.v1 import postprocess_pb2 as pb
from tests.compare import assert_identical
from tests.library import test_export, test_masks, test_results
from tests.library.test_merge import (
    METHODS,
    check_classes_match_by_name,
    pose_parts,
    random_part,
    rotated_parts,
)
from tests.server.messages import refusal


@pytest.mark.parametrize("method", METHODS)
def test_the_server_merges_as_the_library_does(client, method):
    random = np.random.default_rng(1)
    parts = [random_part(random, 40, 3), random_part(random, 0), random_part(random, 9)[0]]
    arguments = {"offsets": random.normal(0, 9, (5, 2)), "weights": [1, 0.3, 2, 1, 1], "overlap": "ios"}
    assert_identical(
        client.merge(parts, method=method, threshold=0.3, **arguments),
        boxsieve.merge(parts, method=method, threshold=0.3, **arguments),
    )


@pytest.mark.parametrize("make", [pose_parts, rotated_parts])
def test_keypoints_and_angles_cross_the_wire(server, make):
    part, placement = make()

    async def merge():
        async with AsyncClient(server.address) as client:
            return await client.merge([part], **placement)

    assert_identical(asyncio.run(merge()), boxsieve.merge([part], **placement))


def test_several_merged_poses_cross_the_wire(client):
    part, apart = pose_parts()[0], [(0, 0), (100, 0)]
    assert client.merge([part], offsets=apart).extras.tolist() == [[[3, 4, 0.5, 77], [5, 6, 0.25, 88]]]


def twins(**fields):
    boxes, scores = np.float32([[0, 0, 9, 9]] * 2), np.float32([0.5, 0.75])
    usual = {"counts": [1, 1], "boxes": boxes.tobytes(), "scores": scores.tobytes(), "classes": bytes(8)}
    return pb.Detections(**usual | fields)


def test_only_counts_boxes_scores_and_classes_are_needed(stub):
    merged = stub.Merge(pb.MergeRequest(parts=[twins()])).detections
    assert (merged.counts, np.frombuffer(merged.indices, "<i4").tolist()) == ([1], [1])


def test_a_bare_request_bounds_scores_and_matches_names(stub):
    parts = [twins(class_names={0: "cat"}), twins(class_names={0: "dog"})]
    merged = stub.Merge(pb.MergeRequest(parts=parts, weights=[2] * 4)).detections
    assert np.frombuffer(merged.scores, "<f4").tolist() == [0.75, 0.75]
    assert merged.class_names == {0: "cat", 1: "dog"}


def test_classes_match_by_name(client):
    check_classes_match_by_name(client.postprocess, client.merge)
    union, _ = check_classes_match_by_name(boxsieve.postprocess, client.merge)
    assert union.class_names == {0: "cat", 1: "dog", 2: "person"}


def test_enclose_makes_a_cut_mask_whole(client):
    test_masks.check_a_cut_mask_is_made_whole(client.merge)


def test_remote_results_know_their_category_ids_and_coordinates(client):
    def streamed(output, head, image_sizes):
        (found,) = client.stream([Frame(output, image_sizes=image_sizes)], head)
        return found

    for case in test_export.CATEGORIES:
        test_export.check_category(client.postprocess, *case)
    for case in test_results.COORDINATES:
        test_results.check_coordinates(client.postprocess, *case)
        test_results.check_coordinates(streamed, *case)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "at least one image"),
        ({"parts": [twins(counts=[3, -1])]}, "0 or more"),
        ({"parts": [twins(counts=[2**31 - 1] * 2)]}, "to match its counts"),
        ({"parts": [twins(extra_count=-1)]}, "extra_count"),
        ({"parts": [twins()], "weights": [1]}, "each of the 2 images"),
        ({"parts": [pb.Detections()] * 10_001}, "at most 10,000"),
        ({"parts": [twins()], "method": 9}, "greedy"),
        ({"parts": [twins()], "overlap": pb.Options.OVERLAP_DIOU}, "iou, ios"),
    ],
)
def test_bad_requests_are_named(stub, fields, message):
    assert re.match(f"INVALID_ARGUMENT: .*{message}", refusal(stub.Merge, pb.MergeRequest(**fields)))
