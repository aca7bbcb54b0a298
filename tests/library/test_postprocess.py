"""postprocess against the reference, on seeded problems."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import boxsieve
from tests import reference
from tests.compare import assert_close, assert_identical, assert_same_bits, assert_same_image
from tests.library.problems import DTYPES, LAYOUTS, random_problem
from tests.library.scenes import around, as_rows, clustered_boxes, tied_scores


@contextmanager
def explained(problem, seed):
    try:
        yield
    except Exception as error:
        error.add_note(f"seed {seed}\n{problem}")
        raise


@cache
def solved(layout, seed, dtype):
    problem = random_problem(layout, seed, dtype)
    return problem, problem.run(reference.postprocess)


def check_problem(postprocess, layout, seed, dtype="float32"):
    problem, expected = solved(layout, seed, dtype)
    with explained(problem, seed):
        found = problem.run(postprocess)
        if problem.uses_exp:
            assert_close(found, expected, rtol=2e-5, atol=2e-3 if problem.image_sizes else 1e-4)
            np.testing.assert_allclose(found.scores, expected.scores, rtol=2e-5, atol=1e-6)
            assert_identical(found, problem.run(boxsieve.postprocess))
        else:
            assert_identical(found, expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_head_and_option(postprocess, layout):
    for seed in range(40):
        check_problem(postprocess, layout, seed)


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_every_storage_type(postprocess, dtype):
    for layout in LAYOUTS:
        for seed in range(4):
            check_problem(postprocess, layout, seed, dtype)


AWKWARD = [0.0, -0.0, 1.0, 2.0, 3.0, 4.0, -1.0, 0.5, 0.25, 1e-12, 1e20, 3e38, -3e38, np.inf, -np.inf, np.nan]


@given(
    output=arrays(
        "f4",
        st.tuples(st.just(1), st.integers(0, 12), st.just(8)),
        elements=st.sampled_from(np.float32(AWKWARD).tolist()),
        fill=st.nothing(),
    ),
    head=st.sampled_from([boxsieve.Head("rows", extra_count=2), boxsieve.Head("yolov5", class_count=3)]),
    options=st.builds(
        boxsieve.Options,
        score_threshold=st.sampled_from([-np.inf, -1, 0, 0.25, np.inf]),
        iou_threshold=st.sampled_from([0, 0.25, 0.5, 1]),
        max_detections=st.none() | st.integers(0, 12),
        multi_label=st.booleans(),
        class_agnostic=st.booleans(),
        method=st.sampled_from(["greedy", "none", "soft_linear"]),
        overlap=st.sampled_from(["iou", "ios"]),
    ),
)
def test_awkward_values_in_any_column(postprocess, any_values, output, head, options):
    assert_identical(postprocess(output, head, options), reference.postprocess(output, head, options))


@pytest.mark.parametrize("limit", [300, None])
def test_candidate_counts_around_each_boundary(postprocess, limit):
    for count in [0, *around(2, 32, 64, 128, 256, 512, 1024, 2048, 4096)]:
        random = np.random.default_rng(count)
        boxes, classes = clustered_boxes(random, (count,)), random.integers(0, 3, count)
        rows = as_rows(boxes, 1 + tied_scores(random, count), classes)
        options = {"max_detections": limit, "iou_threshold": 0.3}
        with explained(options, count):
            assert_identical(
                postprocess(rows, "rows", **options), reference.postprocess(rows, "rows", **options)
            )


@pytest.mark.parametrize("layout", ["yolov8", "yolov5"])
@pytest.mark.parametrize("multi_label", [False, True])
def test_class_counts_around_each_boundary(postprocess, layout, multi_label):
    for class_count in [*around(4, 8, 32, 64, 256), 1203]:
        random = np.random.default_rng(class_count)
        scores = tied_scores(random, (2, 37, class_count + (layout == "yolov5")))
        scores[0, 0, -1], scores[1, 1, -1] = 1.25, np.nan
        output = np.dstack([clustered_boxes(random, (2, 37)), scores])
        output = np.ascontiguousarray(output.transpose(0, 2, 1)) if layout == "yolov8" else output
        head = boxsieve.Head(layout, class_count=class_count, box_format="xyxy")
        options = {"multi_label": multi_label, "score_threshold": 0.9, "max_detections": 50}
        with explained(head, class_count):
            assert_identical(
                postprocess(output, head, **options), reference.postprocess(output, head, **options)
            )


@pytest.mark.parametrize("method", ["greedy", "none", "soft_linear"])
def test_a_limit_gives_the_start_of_the_unlimited_answer(postprocess, method):
    random = np.random.default_rng(1)
    rows = as_rows(clustered_boxes(random, (400,), 150), tied_scores(random, 400), random.integers(0, 3, 400))
    options = boxsieve.Options(method=method, score_threshold=0.05, max_detections=None)
    whole = postprocess(rows, "rows", options)[0]
    assert len(whole) > 260
    assert not whole.truncated
    for limit in [*around(1, 32, 64, 256, len(whole)), 5000]:
        start = postprocess(rows, "rows", options, max_detections=limit)[0]
        for name in ("indices", "classes", "scores", "boxes"):
            assert_same_bits(getattr(start, name), getattr(whole, name)[:limit], f"{name} at {limit}")
        assert start.truncated == (limit < len(whole)) or limit == len(whole)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_image_does_not_depend_on_its_batch(postprocess, layout):
    for seed in range(4):
        problem = random_problem(layout, seed)
        with explained(problem, seed):
            for image, expected in enumerate(problem.run(postprocess)):
                assert_same_image(_only(problem, image).run(postprocess)[0], expected)


def _only(problem, image):
    inputs, one = problem.inputs, slice(image, image + 1)
    if isinstance(inputs, dict):
        inputs = {name: array if name == "anchors" else array[one] for name, array in inputs.items()}
    else:
        inputs = inputs[one]
    return replace(problem, inputs=inputs, image_sizes=problem.image_sizes and problem.image_sizes[one])


@pytest.mark.parametrize("limit", [4, None])
def test_a_batch_of_many_images(postprocess, limit):
    random = np.random.default_rng(2)
    inputs = {"boxes": clustered_boxes(random, (130, 6)), "scores": random.random((130, 6, 2), "f4") ** 4}
    assert_identical(
        postprocess(inputs, "boxes_scores", max_detections=limit),
        reference.postprocess(inputs, "boxes_scores", max_detections=limit),
    )
