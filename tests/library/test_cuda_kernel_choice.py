"""Which cards are offered, and which jobs get the kernels that are compiled for plain ones."""

import numpy as np
import pytest

import boxsieve
from tests.compare import assert_identical


@pytest.mark.parametrize(
    ("version", "capability", "refusal"),
    [
        (12090, (5, 2), "capability 5.2, but with CUDA 12 boxsieve needs 6.0 or more; use the CPU"),
        (12090, (6, 1), None),
        (13000, (6, 1), "needs 7.5 or more; install boxsieve with its cuda12 extra"),
        (13000, (7, 5), None),
    ],
)
def test_a_card_that_cuda_cannot_compile_for_is_refused(monkeypatch, version, capability, refusal):
    from cupy.cuda import runtime

    from boxsieve.running.cuda.backend import CudaBackend

    properties = {"name": b"a card", "major": capability[0], "minor": capability[1]}
    monkeypatch.setattr(runtime, "getDeviceProperties", lambda _: properties)
    monkeypatch.setattr(runtime, "runtimeGetVersion", lambda: version)
    if refusal is None:
        assert CudaBackend(0).description == "a card"
        return
    with pytest.raises(boxsieve.DeviceUnavailable, match=refusal):
        CudaBackend(0)


@pytest.mark.parametrize(
    ("family", "dtype", "options", "is_plain", "launch_count"),
    [
        ("yolov8", "f4", {}, True, 4),
        ("yolov8", "f2", {"multi_label": True, "image_sizes": [(90, 70)]}, True, 4),
        ("yolov8", "f4", {"method": "none"}, True, 3),
        ("yolov5", "f4", {"classes": [1]}, True, 4),
        ("yolov8", "f8", {}, False, 4),
        ("yolov8", "f4", {"overlap": "diou"}, False, 4),
    ],
    ids=str,
)
def test_the_usual_frames_get_the_plain_cuda_kernels(
    monkeypatch, family, dtype, options, is_plain, launch_count
):
    from boxsieve.running.cuda.worker import Worker

    names, launch = [], Worker.launch
    monkeypatch.setattr(
        Worker, "launch", lambda *given, **rest: (names.append(given[1]), launch(*given, **rest))
    )
    rows = np.random.default_rng(0).random((1, 211, 8)) * [60, 60, 30, 30, 1, 1, 1, 1]
    output = (rows if family == "yolov5" else rows.swapaxes(1, 2)).astype(dtype, "C")
    head = boxsieve.Head(family, class_count=3 if family == "yolov5" else 4, input_size=(64, 64))
    found = boxsieve.postprocess(output, head, device="cuda", **options)
    assert_identical(found, boxsieve.postprocess(output, head, **options))
    assert [name.endswith("_plain") for name in names] == [is_plain] * launch_count
