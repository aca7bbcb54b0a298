"""The CPU back end beside its peers, on one thread each."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numba
import numpy as np
import torch
from ultralytics.utils.nms import non_max_suppression

import boxsieve
from benchmarks import lean
from benchmarks.checks import as_tables, same_tables
from benchmarks.frames import DEPLOYMENT, EVALUATION, busiest_frame, describe_frames, real_batch, real_frames
from benchmarks.harness import OURS, Contender, race
from benchmarks.machine import core_count
from benchmarks.nms_peers import ONNX_RUNTIME, TORCHVISION, nms_peers
from benchmarks.scenes import CANVAS_PIXELS, IOU_THRESHOLD, Scene, clustered
from benchmarks.targets import FOR_THE_RECORD, Case, Row, Target, compare, costs_at_most, faster
from tests.library import scenes as awkward

TITLE = "CPU, one thread each"
_AWKWARD_COUNT = 10_000
_BATCH_SIZE = 32
_AWKWARD_SCENES = {
    "piles": (awkward.piles, "in twelve piles"),
    "disjoint": (awkward.disjoint, "all disjoint"),
    "chain": (awkward.chain, "in a chain of overlaps"),
    "sizes": (awkward.three_decades, "sized over three decades"),
    "cover": (awkward.one_covering_box, "one covering the scene"),
}


def method() -> str:
    return (
        f"{describe_frames()} The deployment setting is score 0.25, IoU 0.45 and 300 detections; the "
        "evaluation setting is score 0.001, IoU 0.7 and multi-label. *Lean* is a NumPy filter followed by "
        "torchvision's `batched_nms`. Clustered scenes have about ten boxes per object, 20 to 120 px a "
        "side, on a canvas of 640 px (up to 1,000 boxes), 2,000 px (10,000) or 10,000 px (100,000), at IoU "
        "0.5. Calls repeat on one input, so every contender has warm caches and trained branch predictors."
    )


def cases() -> Iterator[Case]:
    for photo, frame in real_frames().items():
        yield Case(f"frame-{photo}", partial(_deployment, f"{photo} frame", frame))
    together = real_batch(len(real_frames()))
    yield Case("frames-together", partial(_deployment, f"the {len(together)} frames in one call", together))
    yield Case("frame-worst", _worst_frame)
    yield Case("evaluation", _evaluation)
    yield Case("yolov5", partial(_other_tensor, "YOLOv5n frame", "yolov5n", "yolov5"))
    yield Case("float16", partial(_other_tensor, "float16 frame", "yolov8n_640_fp16", "yolov8"))
    yield Case("cores", _all_cores)
    for count, times in ((100, 1), (1_000, 3), (10_000, 6), (100_000, 8)):
        yield Case(f"nms-{count}", partial(_clustered_nms, count, faster(times)))
    for count in (1_000, 10_000):
        yield Case(f"scaling-{count}", partial(_scaling, count))
    for name in _AWKWARD_SCENES:
        yield Case(f"awkward-{name}", partial(_awkward_nms, name))


def _ours_and_lean(output: np.ndarray, layout: str, options: boxsieve.Options) -> list[Contender]:
    ours = partial(boxsieve.postprocess, output, boxsieve.Head(layout), options)
    check = partial(same_tables, as_tables(ours()), excuse=lean.CLASS_OFFSET)
    return [
        Contender(OURS, ours, None),
        Contender("lean", partial(lean.postprocess, output, layout, options), check),
    ]


def _deployment_contenders(output: np.ndarray) -> list[Contender]:
    ours, lean_peer = _ours_and_lean(output, "yolov8", DEPLOYMENT)
    # Some releases of ultralytics write to their input. It gets a copy, and the second check would tell.
    ultralytics = partial(
        non_max_suppression, torch.tensor(output), DEPLOYMENT.score_threshold, DEPLOYMENT.iou_threshold
    )
    return [ours, replace(lean_peer, name="ultralytics", call=ultralytics), lean_peer]


def _deployment(work: str, output: np.ndarray, rounds: int) -> list[Row]:
    timings = race([*_deployment_contenders(output), Contender("ndarray.max()", output.max, None)], rounds)
    targets = {"ultralytics": faster(5), "lean": faster(3), "ndarray.max()": costs_at_most(2)}
    return [compare(work, timings, name, target) for name, target in targets.items()]


def _worst_frame(rounds: int) -> list[Row]:
    """The floor that every frame must clear, below the goal of `_deployment`."""
    rows = [
        compare(
            f"the worst frame ({photo})",
            race(_deployment_contenders(frame)[:2], rounds),
            "ultralytics",
            faster(3),
        )
        for photo, frame in real_frames().items()
    ]
    return [min(rows, key=lambda row: row.speedup)]


def _evaluation(rounds: int) -> list[Row]:
    photo, frame = busiest_frame()
    timings = race(_ours_and_lean(frame, "yolov8", EVALUATION), rounds)
    return [compare(f"{photo} frame, evaluation setting", timings, "lean", faster(15))]


def _other_tensor(work: str, file: str, layout: str, rounds: int) -> list[Row]:
    frames = list(real_frames(file).values())
    return [
        compare(work, race(_ours_and_lean(frames[0], layout, DEPLOYMENT), rounds), "lean", FOR_THE_RECORD)
    ]


def _all_cores(rounds: int) -> list[Row]:
    one_thread = partial(boxsieve.postprocess, real_batch(_BATCH_SIZE), "yolov8", DEPLOYMENT)
    expected, cores = as_tables(one_thread()), core_count()

    def on_all_cores() -> boxsieve.Detections:
        with patch.object(numba.config, "NUMBA_NUM_THREADS", cores):
            return one_thread()

    contenders = [
        Contender(OURS, on_all_cores, lambda found: same_tables(expected, as_tables(found))),
        Contender("itself on one thread", one_thread, None),
    ]
    work = f"{_BATCH_SIZE} frames on {cores} cores"
    return [compare(work, race(contenders, rounds), "itself on one thread", FOR_THE_RECORD)]


def _race_nms(work: str, scene: Scene, against: list[str] | None, target: Target, rounds: int) -> list[Row]:
    ours = partial(boxsieve.ops.nms, *scene, IOU_THRESHOLD)
    peers = nms_peers(scene, ours())
    names = against or list(peers)
    timings = race([Contender(OURS, ours, None), *(peers[name] for name in names)], rounds)
    return [compare(work, timings, names, target)]


def _clustered_nms(count: int, target: Target, rounds: int) -> list[Row]:
    work, scene = f"nms, {count:,} boxes", clustered(count)
    if count > 100:
        return _race_nms(work, scene, None, target, rounds)
    return _race_nms(work, scene, [ONNX_RUNTIME], target, rounds) + _race_nms(
        f"{work}, fastest peer", scene, None, FOR_THE_RECORD, rounds
    )


def _awkward_nms(name: str, rounds: int) -> list[Row]:
    make, text = _AWKWARD_SCENES[name]
    scene = Scene(*awkward.large_scene(make, _AWKWARD_COUNT))
    # torchvision takes most of a second on some of these, and is far from a close second.
    return _race_nms(
        f"nms, {_AWKWARD_COUNT:,} boxes, {text}", scene, [TORCHVISION], faster(1), min(rounds, 5)
    )


def _scaling(count: int, rounds: int) -> list[Row]:
    def contender(name: str, scene: Scene) -> Contender:
        ours = partial(boxsieve.ops.nms, *scene, IOU_THRESHOLD)

        def check(kept: np.ndarray) -> str:
            peer = nms_peers(scene, kept)["powerboxes R-tree"]
            remark = peer.check(peer.call())
            return remark and f"was checked against powerboxes, which {remark}"

        return Contender(name, ours, check)

    canvas, fewer = CANVAS_PIXELS[count], f"itself on {count:,}"
    larger, smaller = clustered(10 * count, canvas * math.sqrt(10)), clustered(count)
    timings = race([contender(OURS, larger), contender(fewer, smaller)], rounds)
    return [compare(f"nms, {10 * count:,} boxes at the same density", timings, fewer, costs_at_most(15))]
