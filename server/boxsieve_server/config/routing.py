"""Under `--device auto`, a request in host memory goes to whichever back end is faster at its size."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from boxsieve import Head, postprocess

log = logging.getLogger(__name__)

_MOST_RUNS, _ENOUGH_SECONDS = 10, 0.1

Example = Callable[..., object]


def _scored_boxes(count: int) -> Any:
    """Centres, sides and a score. They are as crowded whatever their number."""
    side = 20 * math.sqrt(count)
    low, high = (0, 0, 20, 20, 0.3), (side, side, 80, 80, 1)
    return np.random.default_rng(0).uniform(low, high, (count, 5)).astype(np.float32)


def _frames(image_count: int, row_count: int) -> Example:
    output = np.full((image_count, 84, row_count), 0.01, np.float32)
    output[:, :5, :200] = _scored_boxes(200).T
    return partial(postprocess, output, "yolov8")


def _scene(box_count: int) -> Example:
    boxes, scores = np.split(_scored_boxes(box_count)[None], [4], axis=2)
    head = Head("boxes_scores", box_format="cxcywh")
    return partial(postprocess, {"boxes": boxes, "scores": scores}, head, max_detections=None)


class _Size(NamedTuple):
    name: str
    most_values: float
    most_pairs: float
    make_example: Callable[[], Example]


# A request has the first size that holds it. A GPU must be sent the values that the CPU reads in place, so it
# gains less on those than on comparing boxes.
_SIZES = (
    _Size("small frames", 10**5, 10**7, partial(_frames, 1, 256)),
    _Size("frames", 2 * 10**6, 10**7, partial(_frames, 1, 8400)),
    _Size("batches", math.inf, 10**7, partial(_frames, 8, 8400)),
    _Size("scenes", math.inf, 10**8, partial(_scene, 8000)),
    _Size("large scenes", math.inf, math.inf, partial(_scene, 20_000)),
)


class Router:
    """Times an example of each size on the CPU and on the first GPU.

    Attributes:
        seconds: By the size's name and the device.
    """

    def __init__(self, gpus: Sequence[str]) -> None:
        self.seconds: dict[tuple[str, str], float] = {}
        self._routes: list[tuple[_Size, Sequence[str]]] = []
        for size in _SIZES:
            example = size.make_example()
            on_cpu, on_gpu = (_least_seconds(partial(example, device=name)) for name in ("cpu", gpus[0]))
            self.seconds |= {(size.name, "cpu"): on_cpu, (size.name, gpus[0]): on_gpu}
            self._routes.append((size, devices := ["cpu"] if on_cpu <= on_gpu else gpus))
            times = f"{on_cpu * 1000:.3f} ms on cpu and {on_gpu * 1000:.3f} ms on {gpus[0]}"
            log.info("%s go to %s: an example took %s", size.name, " and ".join(devices), times)

    def devices_for(self, value_count: int, pair_count: int) -> Sequence[str]:
        return next(
            devices
            for size, devices in self._routes
            if value_count <= size.most_values and pair_count <= size.most_pairs
        )


def _least_seconds(call: Callable[[], object]) -> float:
    """The first run plans and allocates, so there are always two."""
    runs: list[float] = []
    while len(runs) < 2 or (len(runs) < _MOST_RUNS and sum(runs[1:]) < _ENOUGH_SECONDS):
        began = time.perf_counter()
        call()
        runs.append(time.perf_counter() - began)
    return min(runs)
