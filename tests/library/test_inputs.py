"""However an array is laid out in memory, and wherever it lives, the answer is that of a plain copy."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import boxsieve
from boxsieve import engine
from tests import conformance, reference
from tests.compare import FIELDS, assert_identical, assert_same_bits, assert_same_outputs
from tests.library.array_forms import HOST_FORMS, STRIDINGS, Foreign
from tests.library.problems import LAYOUTS, converted, random_problem
from tests.library.scenes import as_rows, large_scene, piles
from tests.processes import packages_after, printed_by

PROBLEMS = [random_problem(layout, 101, dtype) for layout in LAYOUTS for dtype in ("float32", "float16")]


def check_every_call(postprocess, ops, convert, is_in_place):
    for problem in PROBLEMS:
        found = replace(problem, inputs=converted(problem.inputs, convert)).run(postprocess)
        assert all(is_in_place(getattr(found, name)) for name in FIELDS)
        assert_identical(found, problem.run(boxsieve.postprocess))
    for operator in conformance.OPERATORS:
        case = conformance.cases_of(operator)[2]
        inputs, _ = case.arrays()
        result = getattr(ops, operator)(**converted(inputs, convert), **case.params)
        assert_same_outputs(result, getattr(boxsieve.ops, operator)(**inputs, **case.params))


@pytest.mark.parametrize("form", HOST_FORMS)
def test_host_arrays_in_any_form(postprocess, ops, form):
    check_every_call(postprocess, ops, form, lambda array: type(array) is np.ndarray)


def test_broadcast_arrays(postprocess):
    boxes, scores = large_scene(piles, 50)
    inputs = {
        "boxes": np.broadcast_to(boxes, (3, 50, 4)),
        "scores": np.broadcast_to(scores[:, None], (3, 50, 2)),
    }
    expected = reference.postprocess(inputs, "boxes_scores", multi_label=True)
    assert_identical(postprocess(inputs, "boxes_scores", multi_label=True), expected)


@pytest.mark.parametrize("foreign", [False, True], ids=["cupy", "dlpack"])
@pytest.mark.parametrize("striding", STRIDINGS)
def test_device_arrays_with_any_strides_answer_on_the_device(cupy, striding, foreign):
    def convert(array):
        view = striding(array, cupy.asarray)
        return Foreign(view) if foreign else view

    check_every_call(
        boxsieve.postprocess, boxsieve.ops, convert, lambda array: isinstance(array, cupy.ndarray)
    )


@pytest.mark.parametrize("shape", [(0, 5, 6), (2, 0, 6)], ids=str)
@pytest.mark.parametrize("limit", [3, None])
def test_empty_device_input(cupy, shape, limit):
    rows = np.zeros(shape, "f4")
    found = boxsieve.postprocess(cupy.asarray(rows), "rows", max_detections=limit)
    assert isinstance(found.boxes, cupy.ndarray)
    assert_identical(found, reference.postprocess(rows, "rows", max_detections=limit))


@pytest.mark.parametrize("method", ["greedy", "soft_linear"])
@pytest.mark.parametrize("limit", [30, None])
def test_input_is_unchanged_and_results_outlive_later_calls(postprocess, method, limit):
    rows = as_rows(*large_scene(piles, 80))
    original, options = rows.copy(), {"method": method, "max_detections": limit}
    found = postprocess(rows, "rows", **options)
    assert_same_bits(rows, original)
    rows[..., :4] *= 2
    postprocess(rows, "rows", **options)
    assert_identical(found, reference.postprocess(original, "rows", **options))


def test_device_results_outlive_later_calls(cupy):
    batches = [as_rows(*large_scene(piles, count)) for count in (80, 81, 300, 20)]
    results = [boxsieve.postprocess(cupy.asarray(rows), "rows") for rows in batches]
    for rows, found in zip(batches, results, strict=True):
        assert_identical(found, reference.postprocess(rows, "rows"))


def test_calls_that_alternate_between_the_callers_streams(cupy):
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
    batches, results = [as_rows(*large_scene(piles, count)) for count in (90, 80, 70, 60)], []
    for rows, stream in zip(batches, streams * 2, strict=True):
        with stream:
            results.append(boxsieve.postprocess(cupy.asarray(rows), "rows"))
    for stream in reversed(streams):
        stream.synchronize()
    for rows, found in zip(batches, results, strict=True):
        assert_identical(found, reference.postprocess(rows, "rows"))


def test_host_anchors_beside_device_tensors(cupy):
    problem = random_problem("anchors", 101)
    inputs = problem.inputs | {name: cupy.asarray(problem.inputs[name]) for name in ("boxes", "scores")}
    found = replace(problem, inputs=inputs).run(boxsieve.postprocess)
    assert isinstance(found.boxes, cupy.ndarray)
    assert_identical(found, problem.run(boxsieve.postprocess))


def test_device_input_is_not_moved_to_the_cpu(cupy):
    with pytest.raises(boxsieve.InvalidInput, match=r"device is 'cpu'.*cuda:0"):
        boxsieve.postprocess(cupy.zeros((1, 5, 6), "f4"), "rows", device="cpu")


def test_a_call_refused_halfway_leaves_nothing_for_the_next(postprocess, device):
    rows = as_rows(*large_scene(piles, 300))
    call = engine.prepare(rows, "rows", boxsieve.Options(max_detections=None))
    with pytest.raises(boxsieve.InvalidInput, match="limit of 100"):
        engine.run([call], engine.backend_for(device), engine.Control(max_result_bytes=100))
    assert_identical(postprocess(rows, "rows"), reference.postprocess(rows, "rows"))


def test_threads_do_not_disturb_each_other(postprocess):
    expected = [problem.run(boxsieve.postprocess) for problem in PROBLEMS]
    with ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda problem: problem.run(postprocess), PROBLEMS * 4)
        for pair in zip(results, expected * 4, strict=True):
            assert_identical(*pair)


def test_detections_iterate_as_images_without_padding():
    rows = np.zeros((2, 3, 6), "f4")
    rows[1, 2] = [0, 0, 1, 1, 0.5, 4]
    found = boxsieve.postprocess(rows, "rows")
    assert [len(image) for image in found] == [0, 1]
    assert (len(found), found[-1].classes.tolist()) == (2, [4])
    with pytest.raises(IndexError, match="batch of 2"):
        found[2]


def test_importing_loads_no_back_end():
    loaded = set(printed_by("-c", "import sys, boxsieve.ops, boxsieve.engine; print(*sys.modules)").split())
    assert "boxsieve" in loaded
    assert not loaded & {"boxsieve.running.cpu.kernels", "cupy", "torch", "grpc"}


def test_the_library_loads_only_numpy_for_float32():
    code = """
import boxsieve, numpy
head = boxsieve.Head("rows", mask_count=1, input_size=(8, 8), class_names="coco")
found = boxsieve.postprocess([numpy.ones((1, 1, 7), "f4"), numpy.ones((1, 1, 2, 2), "f4")], head)
str(boxsieve.merge([found])), found.to_coco(category_ids="classes")
"""
    assert packages_after(code) == {"boxsieve", "numpy"}
