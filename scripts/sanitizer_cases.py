"""Small calls that launch every CUDA kernel, for compute-sanitizer to watch.

Each answer is compared with the CPU back end's. The run fails if a kernel was never launched.
"""

import sys
from functools import partial
from unittest import mock

import cupy
import numpy as np

import boxsieve
from boxsieve import Detections, Head, ops
from boxsieve.running.cuda import device, tuning
from boxsieve.running.cuda.sources import MODULES, module_of
from tests import conformance, devices
from tests.compare import assert_identical, assert_same_outputs
from tests.library import scenes

# With each set of constants, a scene that is too large for one block, one chunk or one strip.
BOX_COUNTS = {tuning.ACTIVE: 5_000, tuning.SMALLEST: 600}
UPRIGHT = Head("yolov8", class_count=3, extra_count=1, input_size=(640, 640))
ROTATED = Head("yolov8", class_count=3, box_format="cxcywhr")
OPTIONS = [
    {},
    {"score_threshold": 0.9, "multi_label": True, "max_per_class": 3, "max_candidates": 50},
    {"max_detections": None, "class_agnostic": True},
    {"method": "soft_gaussian", "max_detections": 10},
    {"method": "none"},
]


def scene(row_count, image_count=2):
    """Columns of centre, size, three class scores and an angle."""
    side = 20 * row_count**0.5
    rows = np.random.default_rng(0).random((image_count, row_count, 8)) * (side, side, 80, 80, 1, 1, 1, 3)
    return np.ascontiguousarray(rows.transpose(0, 2, 1), np.float32)


def chained(row_count):
    """As `scene`, but each box hangs on the one before. How much the grid settles depends on timing."""
    columns = scene(row_count, 1)
    columns[0, :4] = [[0], [0], [10], [10]]
    columns[0, 0] = 3 * np.arange(row_count)
    columns[0, 4], columns[0, 5:] = np.linspace(1, 0.5, row_count), 0
    return columns


def covered(row_count):
    """Under `ios`, the best box has too many cells to search, so the grid always leaves it open."""
    columns = scene(row_count, 1)
    columns[0, :5, 0] = 0, 0, 1e6, 1e6, 1.25
    columns[0, :2, 1] = 1e7  # The grid keeps this one.
    return columns


def prepared(columns):
    return boxsieve.Postprocessor(columns, UPRIGHT)(columns, [(480, 640)] * 2)


def masks(rows, prototypes):
    found = boxsieve.postprocess((rows, prototypes), Head("end_to_end", mask_count=2, input_size=(64, 64)))
    return np.asarray(found[0].masks)


def merge(columns, **rules):
    return boxsieve.merge([boxsieve.postprocess(columns, UPRIGHT, max_detections=40)], **rules)


def calls(box_count):
    """Pairs of a function and its array arguments."""
    frames, postprocess = scene(box_count // 4), boxsieve.postprocess
    for head in (UPRIGHT, ROTATED):
        for options in OPTIONS:
            yield partial(postprocess, head=head, **options), [frames]
        unlimited = partial(postprocess, head=head, score_threshold=0, max_detections=None)
        yield unlimited, [scene(box_count, 1)]
        yield unlimited, [chained(box_count)]
        yield partial(unlimited, overlap="ios"), [covered(box_count)]
        yield partial(unlimited, max_per_class=50), [scene(box_count, 1)]  # Only the strips know that limit.
    yield partial(postprocess, head=UPRIGHT, overlap="diou", image_sizes=[(480, 640)] * 2), [frames]
    yield (
        partial(postprocess, head=Head("yolov5", class_count=2, extra_count=1)),
        [frames.swapaxes(1, 2).astype("f2", "C")],
    )
    yield (
        lambda rows: postprocess({"boxes": rows[..., :4], "scores": rows[..., 4:]}, "detr"),
        [frames.swapaxes(1, 2).copy()],
    )
    yield partial(postprocess, head=UPRIGHT, method="blend"), [frames]
    yield prepared, [frames]
    random = np.random.default_rng(0)
    cells = random.normal(size=(2, 64 + 3, 84)).astype("f4")
    yield partial(postprocess, head=Head("yolov8_raw", class_count=3, input_size=(64, 64))), [cells]
    rows = np.float32([[[3, 5, 40, 50, 0.9, 0, 1, -1], [20, 1, 63, 30, 0.8, 1, 0.5, 2]]])
    yield masks, [rows, random.normal(size=(1, 2, 16, 16)).astype("f4")]
    for count in (box_count // 5, box_count):
        yield partial(ops.nms, iou_threshold=0.5), scenes.large_scene(scenes.piles, count)
    for method in ("greedy", "enclose", "fuse"):
        yield partial(merge, method=method), [frames]


def run_cases(box_count):
    for function, arrays in calls(box_count):
        expected, answer = function(*arrays), function(*map(cupy.asarray, arrays))
        (assert_identical if isinstance(expected, Detections) else assert_same_outputs)(answer, expected)
    for operator in conformance.OPERATORS:
        cases = conformance.cases_of(operator)
        small = [case for case in cases if sum(array.size for array in case.arrays()[0].values()) < 3_000]
        for case in small:
            conformance.check(ops, case, device="cuda")


def kernels_never_launched(run):
    """A kernel is loaded when it is first launched."""
    with mock.patch.object(device, "load_kernel", wraps=device.load_kernel) as load_kernel:
        run()
    launched = {(call.args[0], module_of(*call.args[:2])) for call in load_kernel.call_args_list}
    return [
        name + " (rotated)" * module.rotated
        for module in MODULES
        for name in module.kernels
        if (name, module) not in launched
    ]


def main():
    if not devices.EMULATED:
        cupy.cuda.set_allocator(None)  # Inside a pool's block, memcheck cannot see an array's end.
    for constants, box_count in BOX_COUNTS.items():
        tuning.ACTIVE = constants
        if missed := kernels_never_launched(partial(run_cases, box_count)):
            sys.exit(f"no case launches {', '.join(missed)} with {constants}; add one")
    print("every kernel ran")


if __name__ == "__main__":
    main()
