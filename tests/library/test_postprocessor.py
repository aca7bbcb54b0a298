"""`Postprocessor` gives `postprocess`'s answers, in memory that it owns."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import boxsieve
from boxsieve import InvalidInput, Postprocessor
from tests import reference
from tests.compare import assert_identical
from tests.library.array_forms import Foreign, with_gaps
from tests.library.problems import DTYPES, LAYOUTS, converted, random_problem
from tests.library.test_cuda_costs import HEAD, frames

SIZES = [(90, 70), (480, 640)]
OPTIONS = [
    {},
    {"multi_label": True, "classes": [0, 2], "score_threshold": [0.5, 0.6, 0.7], "max_per_class": 9},
    {"method": "soft_gaussian", "max_detections": 7},
    {"max_detections": 5_000},
]


def check_problems(layout, put, device=None):
    def prepared(inputs, head, options, image_sizes):
        inputs = converted(inputs, put)
        return Postprocessor(inputs, head, options, device=device)(inputs, image_sizes)

    for seed in range(4):
        problem = random_problem(layout, seed, DTYPES[seed])
        problem = replace(problem, options=replace(problem.options, max_detections=(0, 3, 50, 50)[seed]))
        assert_identical(problem.run(prepared), problem.run(boxsieve.postprocess))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_host_input_gets_postprocesss_answer(device, layout):
    check_problems(layout, with_gaps, device)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_device_input_gets_postprocesss_answer(cupy, layout):
    check_problems(layout, cupy.asarray)


def test_each_call_overwrites_the_same_results(device):
    postprocessor = Postprocessor(frames(), HEAD, device=device)
    boxes = postprocessor(frames()).boxes
    for seed, sizes in enumerate([SIZES, None, SIZES[::-1], SIZES[::-1]]):
        found = postprocessor(frames(seed=seed), sizes)
        assert found.boxes is boxes
        assert_identical(found, reference.postprocess(frames(seed=seed), HEAD, image_sizes=sizes))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_call_on_the_device_allocates_copies_and_waits_for_nothing(counting, cupy, options):
    postprocessor = Postprocessor(cupy.asarray(frames(2, 200)), HEAD, **options)
    for seed, sizes in enumerate([SIZES, SIZES, None, SIZES[::-1]]):
        output = frames(2, 200, seed)
        on_device = cupy.asarray(output)
        with counting() as spent:
            found = postprocessor(on_device, sizes)
        assert replace(spent, launches=0) == type(spent)()
        assert_identical(found, boxsieve.postprocess(output, HEAD, image_sizes=sizes, **options))


def test_more_photos_than_one_launch_carries(cupy):
    output, sizes = frames(70, 8), [(100 + image, 300 - image) for image in range(70)]
    found = Postprocessor(cupy.asarray(output), HEAD, max_detections=2)(cupy.asarray(output), sizes)
    assert_identical(found, boxsieve.postprocess(output, HEAD, image_sizes=sizes, max_detections=2))


@pytest.mark.parametrize("shape", [(0, 5, 6), (2, 0, 6)], ids=str)
def test_empty_input(cupy, shape):
    for rows in (np.zeros(shape, "f4"), cupy.zeros(shape, "f4")):
        assert_identical(Postprocessor(rows, "rows")(rows), reference.postprocess(np.zeros(shape), "rows"))


def test_calls_may_move_between_streams_threads_and_libraries(cupy):
    outputs = [cupy.asarray(frames(seed=seed)) for seed in range(3)]
    cupy.cuda.runtime.deviceSynchronize()
    postprocessor = Postprocessor(outputs[0], HEAD)

    def call(output):
        with cupy.cuda.Stream(non_blocking=True):
            return postprocessor(output)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(call, outputs[0]).result()
    call(outputs[1])
    assert_identical(postprocessor(outputs[2]), reference.postprocess(frames(seed=2), HEAD))
    assert_identical(postprocessor(Foreign(outputs[1])), reference.postprocess(frames(seed=1), HEAD))


@pytest.mark.parametrize(
    "unlike", [frames(3), frames(2, 400), frames().astype("f2"), with_gaps(frames())], ids=range(4)
)
def test_input_unlike_the_example_is_refused(device, unlike):
    postprocessor = Postprocessor(frames(), HEAD, device=device)
    with pytest.raises(
        InvalidInput, match=r"like the example, output of float32 \[2, 7, 500\].*for each kind"
    ):
        postprocessor(unlike)


def test_the_stride_of_a_lone_image_does_not_matter():
    other = frames(4)[::4]
    assert_identical(Postprocessor(frames(1), HEAD)(other), reference.postprocess(other, HEAD))


def test_input_must_live_where_the_example_does(cupy):
    with pytest.raises(InvalidInput, match="must be on cuda:0"):
        Postprocessor(cupy.asarray(frames()), HEAD)(frames())
    with pytest.raises(InvalidInput, match="must be on the host"):
        Postprocessor(frames(), HEAD)(cupy.asarray(frames()))
    problem = random_problem("anchors", 101)
    inputs = converted(problem.inputs, cupy.asarray) | {"anchors": problem.inputs["anchors"]}
    with pytest.raises(InvalidInput, match=r"anchors is on the host.*move it to cuda:0"):
        Postprocessor(inputs, problem.head)


def test_a_limit_is_needed():
    with pytest.raises(InvalidInput, match="max_detections must be a number"):
        Postprocessor(frames(), HEAD, max_detections=None)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickle.dumps])
def test_a_copy_is_refused_since_it_would_return_stale_results(duplicate):
    with pytest.raises(TypeError, match="build another"):
        duplicate(Postprocessor(frames(), HEAD))
