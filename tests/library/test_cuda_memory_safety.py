"""Every way into a GPU: no result is reused while it is read, and no input is read late or misaligned."""

from dataclasses import replace

import numpy as np
import pytest

import boxsieve
from boxsieve import Detections, InvalidInput, Postprocessor
from tests import conformance
from tests.compare import assert_same_outputs
from tests.library.test_cuda_costs import HEAD, frames

BOXES, SCORES = (np.ascontiguousarray(part) for part in np.split(frames(2, 40).transpose(0, 2, 1), [4], 2))
PAIR = boxsieve.Head("boxes_scores", box_format="cxcywh")
FOUND = boxsieve.postprocess(frames(2, 40), HEAD)


def operator_call(name):
    """The first conformance case with a few rows in its answer."""
    cases = (case for case in conformance.CASES if case.operator == name)
    case = next(case for case in cases if max(output.size for output in case.arrays()[1]) > 9)
    # Single bytes cannot be misaligned.
    arrays = {
        key: each.astype("f4") if each.itemsize == 1 else each for key, each in case.arrays()[0].items()
    }
    return lambda **inputs: getattr(boxsieve.ops, name)(**inputs, **case.params), arrays


def prepared_call():
    prepared = []

    def call(output):
        prepared[:] = prepared or [Postprocessor(output, HEAD)]
        return prepared[0](output)

    return call, {"output": frames(2, 40)}


WAYS_IN = {
    "postprocess": lambda: (lambda output: boxsieve.postprocess(output, HEAD), {"output": frames(2, 40)}),
    "postprocess-pair": lambda: (
        lambda **pair: boxsieve.postprocess(pair, PAIR),
        {"boxes": BOXES, "scores": SCORES},
    ),
    "Postprocessor": prepared_call,
    "merge": lambda: (
        lambda **fields: boxsieve.merge([replace(FOUND, **fields)]),
        {"boxes": FOUND.boxes, "scores": FOUND.scores},
    ),
    **{name: lambda name=name: operator_call(name) for name in conformance.OPERATORS},
}


@pytest.fixture
def cupy():
    import cupy

    return cupy


@pytest.fixture(params=WAYS_IN)
def way_in(request):
    """A call that takes its arrays by name, and host arrays for it."""
    return WAYS_IN[request.param]()


def outputs(result):
    if isinstance(result, Detections):
        return result.boxes, result.scores, result.counts
    return result if isinstance(result, tuple) else (result,)


def on_gpu(cupy, arrays):
    placed = {name: cupy.asarray(array) for name, array in arrays.items()}
    cupy.cuda.runtime.deviceSynchronize()
    return placed


def copies_on_cupys_stream(cupy, result):
    return tuple(
        (each if isinstance(each, cupy.ndarray) else cupy.from_dlpack(each)).copy()
        for each in outputs(result)
    )


def answer(cupy, call, arrays):
    return tuple(each.get() for each in outputs(call(**on_gpu(cupy, arrays))))


def test_a_result_that_cupys_stream_has_yet_to_read_outlasts_the_next_call(cupy, torch, way_in):
    call, arrays = way_in
    first = next(iter(arrays))
    other_arrays = arrays | {first: np.zeros_like(arrays[first])}
    expected = answer(cupy, call, arrays)
    with torch.cuda.stream(side := torch.cuda.Stream()):
        tensors, others = (
            {name: torch.from_dlpack(array) for name, array in on_gpu(cupy, each).items()}
            for each in (arrays, other_arrays)
        )
        for _ in range(2):  # The second round replays the first's launches.
            copies = copies_on_cupys_stream(cupy, call(**tensors))
            later = call(**others)
            side.synchronize()
            assert_same_outputs(copies, expected)
            del later


def test_an_older_result_outlasts_calls_under_another_of_cupys_streams(cupy, torch):
    call, arrays = WAYS_IN["postprocess"]()
    expected = answer(cupy, call, arrays)
    first, second = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    with torch.cuda.stream(side := torch.cuda.Stream()):
        frame, blank = (
            torch.from_dlpack(on_gpu(cupy, {"output": each})["output"])
            for each in (arrays["output"], np.zeros_like(arrays["output"]))
        )
        with first:
            older = call(frame)
        with second:
            call(blank)
        side.synchronize()
        with first:
            copies = copies_on_cupys_stream(cupy, older)
        del older
        with second:
            call(blank)
        side.synchronize()
        first.synchronize()
        assert_same_outputs(copies, expected)


def pinned(cupy, array):
    copy = np.frombuffer(cupy.cuda.alloc_pinned_memory(array.nbytes), array.dtype, array.size).reshape(
        array.shape
    )
    copy[...] = array
    return copy


def test_pinned_input_beside_device_input_may_change_once_the_call_returns(cupy, way_in):
    call, arrays = way_in
    expected = answer(cupy, call, arrays)
    for name in arrays if len(arrays) > 1 else ():
        for _ in range(2):
            inputs = on_gpu(cupy, arrays) | {name: pinned(cupy, arrays[name])}
            result = call(**inputs)
            inputs[name][...] = 0
            assert_same_outputs(outputs(result), expected)


def misaligned(cupy, array, *, start=0, gap=0):
    """`start` bytes into an allocation, with `gap` bytes after each element. Its contents do not matter."""
    strides = tuple(stride // array.itemsize * (array.itemsize + gap) for stride in array.strides)
    memory = cupy.zeros(array.size * (array.itemsize + gap) + start, np.uint8).data
    return cupy.ndarray(array.shape, array.dtype, memory + start, strides)


@pytest.mark.parametrize("fault", ["start", "gap", "start-torch"])
@pytest.mark.parametrize("cached", [False, True], ids=["first", "cached"])
def test_a_misaligned_device_array_is_refused_and_cuda_lives_on(cupy, request, way_in, fault, cached):
    call, arrays = way_in
    wrap = request.getfixturevalue("torch").from_dlpack if fault.endswith("torch") else lambda array: array
    expected = answer(cupy, call, arrays) if cached else None
    name = next(iter(arrays))
    inputs = on_gpu(cupy, arrays) | {name: misaligned(cupy, arrays[name], **{fault.split("-")[0]: 1})}
    with pytest.raises(InvalidInput):  # noqa: PT012
        call(**{name: wrap(array) for name, array in inputs.items()})
        cupy.cuda.runtime.deviceSynchronize()  # Shows what became of a kernel that was given it.
    after = answer(cupy, call, arrays)
    assert_same_outputs(after, expected or after)
