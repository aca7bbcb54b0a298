"""What the torch operator does on a GPU: it writes straight into torch's memory."""

import boxsieve
from boxsieve import Detections, Options
from boxsieve.engine import prepare
from tests.compare import assert_identical
from tests.library.test_cuda_costs import HEAD, frames
from tests.library.test_cuda_streams import capturing

SIZES = [(90, 70), (480, 640)]


def into_tensors(tensor, options=None, image_sizes=None):
    from boxsieve.postprocessing.into_tensors import run_into_tensors

    return run_into_tensors(prepare(tensor, HEAD, options, image_sizes=image_sizes))


def on_host(cupy, tensors):
    return Detections(**{name: cupy.from_dlpack(tensor).get() for name, tensor in tensors.items()})


def test_it_gives_postprocesss_answer(cupy, torch):
    for seed, options in enumerate(
        [Options(classes=[0, 2]), Options(method="soft_linear", max_detections=5)] * 2
    ):
        with torch.cuda.stream(torch.cuda.Stream()):
            tensor = torch.from_dlpack(cupy.asarray(frames(seed=seed)))
            tensors = into_tensors(tensor, options, SIZES)
            expected = boxsieve.postprocess(frames(seed=seed), HEAD, options, image_sizes=SIZES)
            assert_identical(on_host(cupy, tensors), expected)


def test_no_shape_makes_it_copy_or_wait(counting, cupy, torch):
    tensors = [torch.from_dlpack(cupy.asarray(frames(2, 40 - size))) for size in range(20)]
    into_tensors(tensors[0])
    with counting() as spent:
        found = [into_tensors(tensor) for tensor in tensors]
    assert (spent.synchronizations, spent.bytes_to_device, spent.launches) == (0, 0, 4 * len(tensors))
    assert_identical(on_host(cupy, found[-1]), boxsieve.postprocess(frames(2, 21), HEAD))


def test_it_leaves_cupys_stream_alone(cupy, torch):
    """That is usually the default stream, and waiting for it would undo the use of a side stream."""
    with torch.cuda.stream(side := torch.cuda.Stream()):
        tensor = torch.from_dlpack(cupy.asarray(frames()))
        # An event on a captured stream, or a wait for one, would break the capture.
        with cupy.cuda.Stream(non_blocking=True) as stream, capturing(stream, []):
            tensors = into_tensors(tensor)
            assert cupy.cuda.get_current_stream() is stream
        side.synchronize()
        assert_identical(on_host(cupy, tensors), boxsieve.postprocess(frames(), HEAD))
