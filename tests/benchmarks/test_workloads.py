"""The benchmarks' inputs are what their method says, and the GPU suite's own checks work."""

from pathlib import Path

import numpy as np
import pytest

import boxsieve
from benchmarks import frames
from benchmarks.checks import Mismatch, as_tables, same_tables
from benchmarks.gpu import counted, workloads
from benchmarks.scenes import IOU_THRESHOLD, clustered
from benchmarks.tiles import tiled_scene
from tests.cuda.nvrtc import compile_cubin
from tests.cuda.real_cupy import INSTALLED
from tests.devices import EMULATED


def test_a_clustered_scene_has_ten_boxes_an_object_and_no_ties():
    boxes, scores = clustered(1_000)
    assert len(np.unique(scores)) == len(boxes) == 1_000
    assert 85 <= len(boxsieve.ops.nms(boxes, scores, IOU_THRESHOLD)) <= 115


def test_tiles_report_some_objects_twice_and_the_peers_get_the_same_boxes():
    tiles = tiled_scene(4, 3)
    unmerged = boxsieve.merge([tiles.found], offsets=tiles.offsets, threshold=1)
    assert same_tables(as_tables(unmerged), [tiles.table().reshape(-1, 6)]) == ""
    assert unmerged.counts[0] == 12 * 70
    assert boxsieve.merge([tiles.found], offsets=tiles.offsets, overlap="ios").counts[0] < 12 * 60


def test_the_method_counts_the_real_frames_candidates():
    assert (frames.real_batch(4).shape, frames.real_batch(4).dtype) == ((4, 84, 8400), np.float32)
    assert "coffee 22, bus 43, mosaic 441" in frames.describe_frames()


def test_a_device_answer_that_differs_from_the_cpus_is_refused():
    workload = workloads.nms(100)
    answer, check = workload.on_device()(), workload.checker()
    assert check(answer) == ""
    with pytest.raises(Mismatch):
        check(answer.get()[::-1])


@pytest.mark.skipif(not EMULATED, reason="only the emulator counts launches and transfers")
def test_the_counted_costs_leave_out_the_upload_and_the_check():
    frame = frames.real_batch(1)[..., -400:].copy()
    assert counted.count(workloads.frames("frame", frame)) == ("frame", "134,400", "4", "0", "0", "0")


@pytest.mark.skipif(not INSTALLED, reason="CuPy, and so NVRTC, is not installed")
def test_the_yardstick_kernels_compile():
    source = Path(workloads.__file__).with_name("yardsticks.cu").read_text("utf-8")
    assert set(compile_cubin(source).kernels) == {"spin", "read_all", "do_nothing"}
