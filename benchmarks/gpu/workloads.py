"""The calls that the GPU suite times or counts, each with its input on the host."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import boxsieve
from benchmarks.checks import Mismatch
from benchmarks.frames import DEPLOYMENT
from benchmarks.scenes import CANVAS_PIXELS, IOU_THRESHOLD, clustered, clustered_classes
from boxsieve.basics.arrays import to_host

HEAD = boxsieve.Head("yolov8")
CLASS_COUNT = 80
_SPREAD_OUT_COUNT = 100_000  # Larger scenes have this one's density.


class Workload(NamedTuple):
    work: str
    function: Callable[..., Any]
    inputs: tuple[np.ndarray, ...]

    def on_device(self) -> Callable[[], Any]:
        import cupy  # The emulator's, if that has been put on the path.

        return partial(self.function, *map(cupy.asarray, self.inputs))

    def checker(self) -> Callable[[Any], str]:
        """The CUDA back end must return exactly what the CPU back end does."""
        expected = _arrays(self.function(*self.inputs))

        def check(answer: Any) -> str:
            if not all(np.array_equal(*pair) for pair in zip(expected, _arrays(answer), strict=True)):
                raise Mismatch(f"{self.work} differs from the CPU back end's answer")
            return ""

        return check


def _arrays(answer: Any) -> list[np.ndarray]:
    if isinstance(answer, boxsieve.Detections):
        answer = tuple(vars(answer).values())
    return [to_host(array) for array in (answer if isinstance(answer, tuple) else [answer])]


def frames(work: str, output: np.ndarray, options: boxsieve.Options = DEPLOYMENT) -> Workload:
    return Workload(work, partial(boxsieve.postprocess, head=HEAD, options=options), (output,))


def nms(count: int) -> Workload:
    canvas = CANVAS_PIXELS.get(count, CANVAS_PIXELS[_SPREAD_OUT_COUNT] * math.sqrt(count / _SPREAD_OUT_COUNT))
    function = partial(boxsieve.ops.nms, iou_threshold=IOU_THRESHOLD)
    return Workload(f"nms, {count:,} boxes", function, tuple(clustered(count, canvas)))


def batched_nms(count: int) -> Workload:
    function = partial(boxsieve.ops.batched_nms, iou_threshold=IOU_THRESHOLD)
    inputs = (*clustered(count), clustered_classes(count, CLASS_COUNT))
    return Workload(f"batched_nms, {count:,} boxes", function, inputs)


def get_valid_counts(megabytes: int) -> Workload:
    """Rows of six floats, half of them valid."""
    rows = np.random.default_rng(0).random((1, megabytes * 10**6 // 24, 6), np.float32)
    function = partial(boxsieve.ops.get_valid_counts, score_threshold=0.5)
    return Workload(f"get_valid_counts, {megabytes} MB", function, (rows,))


def argwhere(megabytes: int) -> Workload:
    """A float32 matrix, a tenth of it non-zero."""
    values = np.random.default_rng(0).random((megabytes * 50, 5_000), np.float32)
    values[values > 0.1] = 0
    return Workload(f"argwhere, {megabytes} MB", boxsieve.ops.argwhere, (values,))
