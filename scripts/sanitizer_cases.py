"""Small calls of each kind on CUDA, for compute-sanitizer to watch. Run from the root of the source tree."""

import numpy as np

import boxsieve
from boxsieve import Head, ops
from tests import conformance, devices

OPTIONS = [
    {},
    {"score_threshold": 0.9, "multi_label": True, "max_per_class": 3, "max_candidates": 50},
    {"max_detections": None, "class_agnostic": True},
    {"method": "soft_gaussian", "max_detections": 10},
    {"method": "none"},
    {"overlap": "diou"},
]


def scene(row_count, dtype=np.float32):
    """Rows of centre, size, three class scores and an angle, for two images."""
    rows = np.random.default_rng(0).random((2, row_count, 8)) * (640, 640, 80, 80, 1, 1, 1, 3)
    return rows.astype(dtype)


def run_heads():
    rows, upright = scene(1100), Head("yolov8", class_count=3)
    columns = np.ascontiguousarray(rows.transpose(0, 2, 1))
    for options in OPTIONS:
        yield boxsieve.postprocess(columns, upright, device="cuda", **options)
    yield boxsieve.postprocess(columns, Head("yolov8", class_count=3, box_format="cxcywhr"), device="cuda")
    yield boxsieve.postprocess(scene(300, np.float16), Head("yolov5", class_count=3), device="cuda")
    yield boxsieve.postprocess({"boxes": rows[..., :4], "scores": rows[..., 4:]}, "detr", device="cuda")


def main():
    if not devices.EMULATED:
        import cupy

        cupy.cuda.set_allocator(None)  # inside a pool's block, memcheck cannot see an array's end
    for found in run_heads():
        assert found.counts.all()
    for operator in conformance.OPERATORS:
        cases = [case for case in conformance.CASES if case.operator == operator]
        small = [case for case in cases if sum(array.size for array in case.arrays()[0].values()) < 10_000]
        for case in small[:: len(small) // 4 + 1]:
            conformance.check(ops, case, device="cuda")
    print("every case ran")


if __name__ == "__main__":
    main()
