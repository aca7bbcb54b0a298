"""What a CUDA call spends: launches, waits, transfers and compilations."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import boxsieve
from benchmarks.scenes import clustered
from boxsieve.running.backends import backend_for
from tests import conformance, reference
from tests.compare import assert_identical
from tests.library.array_forms import Foreign
from tests.library.problems import DTYPES, LAYOUTS, random_problem
from tests.library.scenes import as_rows, disjoint, large_scene, spread

HEAD = boxsieve.Head("yolov8", class_count=3, input_size=(64, 64))


def frames(image_count=2, row_count=500, seed=0):
    random = np.random.default_rng(seed)
    output = random.random((image_count, 7, row_count), "f4")
    output[:, :4] *= 60
    return output


@pytest.mark.parametrize(
    ("options", "launches"),
    [({}, 4), ({"multi_label": True, "max_per_class": 9, "classes": [0, 2]}, 2)],
    ids=str,
)
def test_a_limited_greedy_call_is_at_most_four_launches_and_no_wait(counting, cupy, options, launches):
    boxsieve.postprocess(cupy.asarray(frames(seed=1)), HEAD, **options)
    output = cupy.asarray(frames())
    with counting() as spent:
        found = boxsieve.postprocess(output, HEAD, **options)
    assert (spent.launches, spent.synchronizations, spent.bytes_to_host) == (launches, 0, 0)
    assert_identical(found, reference.postprocess(frames(), HEAD, **options))


def test_a_repeated_call_uploads_no_table_and_allocates_only_its_results(counting, cupy):
    arguments = {"image_sizes": [(90, 70), (480, 640)], "classes": [0, 2], "iou_threshold": [0.3, 0.4, 0.5]}
    for seed in range(3):
        output = cupy.asarray(frames(seed=seed))
        with counting() as spent:
            found = boxsieve.postprocess(output, HEAD, **arguments)
        assert_identical(found, reference.postprocess(frames(seed=seed), HEAD, **arguments))
    assert (spent.bytes_to_device, spent.allocations, spent.synchronizations) == (0, 1, 0)


def test_calls_that_differ_in_one_argument_are_not_taken_for_repeats(cupy):
    named, sizes = replace(HEAD, class_names=["a", "b", "c"]), [(90, 70), (480, 640)]
    calls = [
        (frames(), HEAD, {}),
        (frames(), named, {}),
        (frames(), HEAD, {"score_threshold": 0.9}),
        (frames(), HEAD, {"image_sizes": sizes}),
        (frames(), HEAD, {"image_sizes": sizes[::-1]}),
        (frames().astype("f2"), HEAD, {}),
        (np.asfortranarray(frames(seed=1)), HEAD, {}),
    ]
    for output, head, keywords in calls * 2:
        found = boxsieve.postprocess(cupy.asarray(output), head, **keywords)
        assert_identical(found, boxsieve.postprocess(output, head, **keywords))
        assert found.class_names == head.class_names
    with pytest.raises(boxsieve.InvalidInput, match="device is 'cpu'"):
        boxsieve.postprocess(cupy.asarray(frames()), HEAD, device="cpu")


def test_another_librarys_tensor_is_read_in_place_before_the_call_returns(counting, cupy):
    """Its owner may overwrite it on a stream that knows nothing of ours, so this call waits once."""
    output = Foreign(cupy.asarray(frames()))
    with counting() as spent:
        boxsieve.postprocess(output, HEAD)
    assert (spent.launches, spent.synchronizations) == (4, 1)
    assert (spent.bytes_to_host, spent.bytes_to_device) == (0, 0)


def test_a_host_call_uploads_once_waits_once_and_reuses_its_memory(counting):
    output = frames(8, 200)
    boxsieve.postprocess(output, HEAD, device="cuda")
    held = backend_for("cuda").memory_bytes()
    with counting() as spent:
        boxsieve.postprocess(output, HEAD, device="cuda")
    assert (spent.launches, spent.synchronizations) == (4, 1)
    assert backend_for("cuda").memory_bytes() == held
    assert output.nbytes <= spent.bytes_to_device < 1.1 * output.nbytes


@pytest.mark.parametrize(
    "options", [{"max_detections": None}, {"method": "soft_linear", "max_detections": 5}], ids=str
)
def test_device_input_is_never_copied_to_the_host(counting, cupy, options):
    output = cupy.asarray(frames(1, 3_000))
    with counting() as spent:
        boxsieve.postprocess(output, HEAD, image_sizes=[(90, 70)], **options)
    assert spent.launches > 0
    assert spent.bytes_to_host <= 256


@pytest.mark.parametrize("operator", conformance.OPERATORS)
def test_operators_bring_only_counts_to_the_host(counting, cupy, operator):
    cases = [(case.arrays()[0], case.params) for case in conformance.CASES if case.operator == operator]
    inputs, params = max(cases, key=lambda case: sum(array.nbytes for array in case[0].values()))
    on_device = {name: cupy.asarray(array) for name, array in inputs.items()}
    with counting() as spent:
        getattr(boxsieve.ops, operator)(**on_device, **params)
    assert spent.launches > 0
    assert spent.bytes_to_host <= 256


def spent_on_nms(counting, boxes, scores):
    import cupy

    on_device = cupy.asarray(boxes), cupy.asarray(scores)
    boxsieve.ops.nms(on_device[0][:9], on_device[1][:9], 0.5)  # The first download allocates its staging.
    with counting() as spent:
        kept = boxsieve.ops.nms(*on_device, 0.5)
    np.testing.assert_array_equal(kept.get(), boxsieve.ops.nms(boxes, scores, 0.5))
    return spent.launches, spent.synchronizations


@pytest.mark.parametrize(("count", "launches"), [(1_000, 4), (10_000, 9)])
def test_nms_on_cuda_waits_once(counting, count, launches):
    assert spent_on_nms(counting, *clustered(count)) == (launches, 1)


def test_thin_boxes_are_settled_by_the_grid_on_cuda(counting):
    random = np.random.default_rng(0)
    left, width = random.random(6_000), random.uniform(1e-4, 3e-4, 6_000)
    boxes = np.column_stack([left, np.zeros(6_000), left + width, np.ones(6_000)]).astype("f4")
    assert spent_on_nms(counting, boxes, random.random(6_000, "f4")) == (9, 1)


def strips_needed(monkeypatch, boxes, scores, **options):
    """Under `ios`, which makes a box search every level. With the smallest tiles a strip is 128 boxes."""
    from boxsieve.running.cuda.worker import Worker

    names, launch = [], Worker.launch
    monkeypatch.setattr(
        Worker, "launch", lambda *given, **rest: (names.append(given[1]), launch(*given, **rest))
    )
    call = partial(boxsieve.postprocess, as_rows(boxes, scores), "rows", overlap="ios", max_detections=None)
    assert_identical(call(device="cuda", **options), call(**options))
    return names.count("settle_strip")


def test_specks_do_not_crowd_the_grid_on_cuda(monkeypatch, small_tuning):
    boxes, scores = large_scene(spread, 3_000)
    boxes[::50, 2:] = boxes[::50, :2] + 0.01
    assert strips_needed(monkeypatch, boxes, scores) <= 1


def test_a_crowded_box_leaves_the_others_to_the_grid_on_cuda(monkeypatch, small_tuning):
    boxes, scores = large_scene(disjoint, 5_000)
    boxes[0], scores[0] = [-1e4, -1e4, 1e5, 1e5], 0.3
    assert strips_needed(monkeypatch, boxes, scores, iou_threshold=1) == 1


def test_new_shapes_and_thresholds_compile_nothing(counting):
    boxsieve.postprocess(frames(), HEAD, device="cuda")
    with counting() as spent:
        for size in (1, 3, 7):
            head = boxsieve.Head("yolov8", class_count=1 + size % 3, extra_count=2 - size % 3)
            options = {"score_threshold": 1 / size, "iou_threshold": 1 / size, "max_detections": size}
            boxsieve.postprocess(frames(size, 33 * size), head, device="cuda", **options)
    assert (spent.modules_compiled, spent.launches) == (0, 12)


def test_nothing_compiles_after_warming_up(counting):
    backend_for("cuda").warm_up()
    with counting() as spent:
        for seed, layout in enumerate(LAYOUTS * 3):
            random_problem(layout, seed, DTYPES[seed % len(DTYPES)]).run(
                lambda *arguments, **keywords: boxsieve.postprocess(*arguments, device="cuda", **keywords)
            )
    assert spent.modules_compiled == 0


def test_a_host_call_leaves_the_callers_stream_current(cupy):
    stream = cupy.cuda.Stream(non_blocking=True).use()
    try:
        boxsieve.postprocess(np.zeros((1, 3, 6), np.float32), "rows", device="cuda")
        assert cupy.cuda.get_current_stream() == stream
    finally:
        cupy.cuda.Stream.null.use()


def test_two_streams_in_turn_each_repeat_their_launches(counting, cupy):
    output, streams = cupy.asarray(frames()), [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
    cupy.cuda.runtime.deviceSynchronize()
    for stream in streams * 3:
        with stream, counting() as spent:
            found = boxsieve.postprocess(output, HEAD, image_sizes=[(90, 70)] * 2)
    assert (spent.allocations, spent.bytes_to_device, spent.synchronizations) == (1, 0, 0)
    cupy.cuda.runtime.deviceSynchronize()
    assert_identical(found, boxsieve.postprocess(frames(), HEAD, image_sizes=[(90, 70)] * 2))
