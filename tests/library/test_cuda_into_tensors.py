"""What the torch operator does on a GPU: it writes straight into torch's memory."""

import boxsieve
from boxsieve import Detections, Options
from boxsieve.engine import prepare
from tests.compare import assert_identical
from tests.library.test_cuda_costs import HEAD, frames

SIZES = [(90, 70), (480, 640)]


def into_tensors(tensor, options=None, image_sizes=None):
    from boxsieve.postprocessing.into_tensors import run_into_tensors

    return run_into_tensors(prepare(tensor, HEAD, options, image_sizes=image_sizes), (tensor,))


def on_host(cupy, tensors):
    return Detections(**{name: cupy.from_dlpack(tensor).get() for name, tensor in tensors.items()})


def test_it_gives_postprocesss_answer(cupy, torch):
    for seed, options in enumerate(
        [Options(classes=[0, 2]), Options(method="soft_linear", max_detections=5)] * 2
    ):
        with torch.cuda.stream(torch.cuda.Stream()):
            tensors = into_tensors(torch.from_dlpack(cupy.asarray(frames(seed=seed))), options, SIZES)
            expected = boxsieve.postprocess(frames(seed=seed), HEAD, options, image_sizes=SIZES)
            assert_identical(on_host(cupy, tensors), expected)


def test_no_shape_makes_it_copy_or_wait(counting, cupy, torch):
    tensors = [torch.from_dlpack(cupy.asarray(frames(2, 40 - size))) for size in range(20)]
    into_tensors(tensors[0])
    with counting() as spent:
        found = [into_tensors(tensor) for tensor in tensors]
    assert (spent.synchronizations, spent.bytes_to_device, spent.launches) == (0, 0, 4 * len(tensors))
    assert_identical(on_host(cupy, found[-1]), boxsieve.postprocess(frames(2, 21), HEAD))
