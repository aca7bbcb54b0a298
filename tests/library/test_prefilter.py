"""The inner steps that a remote call takes: dropping rows before sending, and joining requests."""

import weakref
from dataclasses import replace

import numpy as np
import pytest

import boxsieve
from boxsieve.engine import prepare, run
from boxsieve.running.backends import backend_for
from tests import real_tensors
from tests.compare import assert_same_images
from tests.library.problems import DTYPES, LAYOUTS, Problem, random_problem


def whole(problem):
    return prepare(problem.inputs, problem.head, problem.options, image_sizes=problem.image_sizes)


def prefiltered(problem):
    head, options = problem.head, problem.options
    arrays, subset = prepare(problem.inputs, head, options).prefilter()
    assert subset.rows.dtype == np.int32
    assert (np.diff(subset.rows) > 0).all()
    return prepare(arrays, head, options, image_sizes=problem.image_sizes, row_subset=subset), subset


def check_lossless(problem, device="cpu"):
    request, subset = prefiltered(problem)
    (found,) = run([request], backend_for(device))
    assert_same_images(found, problem.run(boxsieve.postprocess))
    return len(subset.rows) / subset.row_count


def stricter(problem, threshold):
    return replace(problem, options=replace(problem.options, score_threshold=threshold))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_prefiltering_changes_no_answer(layout):
    shares = []
    for seed in range(60):
        problem = random_problem(layout, seed, DTYPES[seed % len(DTYPES)])
        shares += [check_lossless(problem), check_lossless(stricter(problem, 0.8))]
    if layout != "detr":  # Under softmax any row may pass, so none is dropped.
        assert min(shares) < 0.5, "the prefilter dropped too little for this test to mean anything"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_inputs_that_another_process_shares_give_the_same_answer(device, layout):
    for seed in range(5):
        problem = stricter(random_problem(layout, seed), 0.6)
        dense = {name: np.ascontiguousarray(array) for name, array in whole(problem).inputs.items()}
        shared = prepare(
            dense, problem.head, problem.options, image_sizes=problem.image_sizes, is_shared=True
        )
        assert_same_images(*run([shared], backend_for(device)), problem.run(boxsieve.postprocess))


def test_frames_of_every_count_need_few_plans_and_few_spare_rows():
    frame, plans = np.zeros((1, 84, 1000), np.float32), set()
    for count, row in enumerate(np.random.default_rng(0).permutation(1000), 1):
        frame[0, 4, row] = 0.9
        fewer, subset = prepare(frame, "yolov8", None).prefilter()
        assert count <= len(subset.rows) <= 1.125 * count
        assert np.count_nonzero(fewer["output"]) == count
        plans.add(prepare(fewer, "yolov8", None, row_subset=subset).plan)
    assert len(plans) <= 64


def test_recent_calls_keep_little_of_large_options():
    frame, held = np.zeros((1, 1, 6), np.float32), []
    for number in range(8):
        options = boxsieve.Options(classes=range(number, 80_000))
        prepare(frame, "rows", options)
        held.append(weakref.ref(options))
    assert sum(each() is not None for each in held) <= 3


@pytest.mark.parametrize("layout", LAYOUTS)
def test_row_subsets_on_each_device(device, layout):
    for seed in range(5):
        check_lossless(stricter(random_problem(layout, seed), 0.6), device)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_score_one_ulp_above_the_threshold_survives(layout):
    """NumPy's exp and the kernels' differ in the last place, which the prefilter must allow for."""
    for seed in range(12):
        problem = random_problem(layout, seed, DTYPES[seed % 2])
        problem = replace(problem, options=boxsieve.Options(score_threshold=0, method="none"))
        for score in problem.run(boxsieve.postprocess)[0].scores[:8]:
            check_lossless(stricter(problem, np.nextafter(score, np.float32(0))))


@pytest.mark.parametrize("model", real_tensors.MODELS, ids=str)
def test_prefiltering_real_tensors(model):
    share = check_lossless(Problem(model.inputs(), model.head, model.options("deploy"), model.image_sizes()))
    if model.head.layout.startswith("yolo"):
        assert share < 0.1


@pytest.mark.parametrize("layout", LAYOUTS)
def test_requests_run_together_answer_as_they_do_alone(device, layout):
    for seed in range(4):
        first, other = random_problem(layout, seed), random_problem(layout, seed + 50)
        problems = [first, _shuffled(first), other, stricter(first, 0.7), first, _shuffled(first)]
        requests = [whole(problem) for problem in problems[:4]]
        requests += [prefiltered(problem)[0] for problem in problems[4:]]
        for found, problem in zip(run(requests, backend_for(device)), problems, strict=True):
            assert_same_images(found, problem.run(boxsieve.postprocess))


def _shuffled(problem):
    """A request of the same plan, with its rows reversed and other photos."""
    if isinstance(problem.inputs, dict):
        inputs = {name: np.flip(array, int(name != "anchors")) for name, array in problem.inputs.items()}
    else:
        inputs = np.flip(problem.inputs, 2 if problem.head.layout == "yolov8" else 1)
    sizes = problem.image_sizes and [(2 * height, 2 * width) for height, width in problem.image_sizes]
    return replace(problem, inputs=inputs, image_sizes=sizes)
