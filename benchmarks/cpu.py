"""The CPU back end beside its peers, on one thread each."""

import math
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from ultralytics.utils.nms import non_max_suppression

import boxsieve
from benchmarks import lean
from benchmarks.checks import as_tables, same_tables
from benchmarks.frames import (
    DEPLOYMENT,
    EVALUATION,
    VIDEO_LENGTH,
    as_video,
    busiest_frame,
    describe_frames,
    real_batch,
    real_frames,
)
from benchmarks.harness import OURS, Call, Contender, in_turn, race
from benchmarks.machine import core_count
from benchmarks.nms_peers import TORCHVISION, nms_peers
from benchmarks.scenes import CANVAS_PIXELS, IOU_THRESHOLD, Scene, clustered_scenes
from benchmarks.targets import FOR_THE_RECORD, Case, Row, Target, compare, costs_at_most, faster
from boxsieve.running.cpu import kernels
from tests.library import scenes as awkward

TITLE = "CPU, one thread each"
_AWKWARD_COUNT = 10_000
_BATCH_SIZE = 32
_ONE_READ = "ndarray.max()"
_AWKWARD_SCENES = {
    "piles": (awkward.piles, "in twelve piles"),
    "disjoint": (awkward.disjoint, "all disjoint"),
    "chain": (awkward.chain, "in a chain of overlaps"),
    "sizes": (awkward.three_decades, "sized over three decades"),
    "cover": (awkward.one_covering_box, "one covering the scene"),
}


def method() -> str:
    return (
        f"{describe_frames()} The default setting is a score threshold of 0.25, an IoU of 0.45 and 300 "
        "detections. The evaluation setting is 0.001 and 0.7, with every class of a row. *Lean* is a NumPy "
        "filter followed by torchvision's `batched_nms`, and `max()` shows the time to read a frame once. "
        "The `nms` scenes have about ten boxes per object, at an IoU of 0.5. Calls rotate among up to 64 "
        f"scenes, or {VIDEO_LENGTH} slightly different copies of a frame, so that the processor cannot "
        "learn one input's branches."
    )


def cases() -> Iterator[Case]:
    yield Case("start", _start)
    for photo, frame in real_frames().items():
        yield Case(f"frame-{photo}", partial(_deployment, f"{photo} frame", partial(as_video, frame)))
    yield Case("frames-in-turn", partial(_deployment, "the real frames in turn", real_frames().values))
    yield Case("evaluation", _evaluation)
    yield Case("yolov5", _yolov5)
    yield Case("float16", _float16)
    yield Case("cores", _all_cores)
    for count, times in ((100, 1.1), (1_000, 6), (10_000, 12), (100_000, 14)):
        yield Case(f"nms-{count}", partial(_clustered_nms, count, faster(times)))
    for count in (1_000, 10_000):
        yield Case(f"scaling-{count}", partial(_scaling, count))
    for name in _SHAPES:
        yield Case(f"scaling-{name}", partial(_scaling_of, name))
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
    one_read = Contender(_ONE_READ, output.max, None)
    return [ours, replace(lean_peer, name="ultralytics", call=ultralytics), lean_peer, one_read]


def _deployment(work: str, frames: Callable[[], Iterable[np.ndarray]], rounds: int) -> list[Row]:
    timings = race(in_turn(map(_deployment_contenders, frames())), rounds)
    targets = {"ultralytics": faster(5), "lean": faster(3), _ONE_READ: costs_at_most(1.4)}
    return [compare(work, timings, name, target) for name, target in targets.items()]


def _evaluation(rounds: int) -> list[Row]:
    photo, frame = busiest_frame()
    timings = race(in_turn(_ours_and_lean(each, "yolov8", EVALUATION) for each in as_video(frame)), rounds)
    return [compare(f"{photo} frame, evaluation setting", timings, "lean", faster(50))]


def _float16(rounds: int) -> list[Row]:
    (frame,) = real_frames("yolov8n_640_fp16").values()
    timings = race(in_turn(_ours_and_lean(each, "yolov8", DEPLOYMENT) for each in as_video(frame)), rounds)
    return [compare("float16 frame", timings, "lean", FOR_THE_RECORD)]


def _yolov5_contenders(frame: np.ndarray) -> list[Contender]:
    exact, lean_peer = _ours_and_lean(frame, "yolov5", DEPLOYMENT)
    trusting, _ = _ours_and_lean(frame, "yolov5", replace(DEPLOYMENT, trust_objectness=True))
    trusting = replace(trusting, name="trusting", check=lambda found: lean_peer.check(as_tables(found)))
    return [exact, trusting, lean_peer, Contender(_ONE_READ, frame.max, None)]


def _yolov5(rounds: int) -> list[Row]:
    (frame,) = real_frames("yolov5n").values()
    timings = race(in_turn(map(_yolov5_contenders, as_video(frame, "yolov5"))), rounds)
    return [
        compare("YOLOv5n frame", timings, _ONE_READ, costs_at_most(1.4)),
        compare("YOLOv5n frame", timings, "lean", FOR_THE_RECORD),
        compare("YOLOv5n frame, trust_objectness", timings, "lean", faster(3), ours="trusting"),
    ]


def _start(rounds: int) -> list[Row]:
    def program(name: str, code: str) -> Contender:
        return Contender(name, partial(subprocess.run, [sys.executable, "-c", code], check=True), None)

    call = "assert boxsieve.postprocess(numpy.ones((1, 84, 99), 'f4'), 'yolov8').counts[0] == 1"
    programs = [program(OURS, f"import numpy, boxsieve; {call}"), program("import numpy", "import numpy")]
    return [
        compare("a new process to its first answer", race(programs, rounds), "import numpy", costs_at_most(3))
    ]


def _thin_boxes(count: int, both_ways: bool = False) -> Call:
    boxes, scores = awkward.large_scene(awkward.crossing_segments if both_ways else awkward.segments, count)
    return partial(boxsieve.ops.nms, boxes, scores, IOU_THRESHOLD)


def _one_cluster(count: int) -> Call:
    """Half the boxes are one object's, among others that are all kept."""
    random = np.random.default_rng(count)
    pile = random.normal((-90, -90, -30, -30), 1, (count // 2, 4))
    part = np.vstack([pile, awkward.disjoint(random, count // 2)]), random.random(count), np.zeros(count)
    return partial(boxsieve.merge, [part], method="fuse")


_SHAPES = {
    "thin": (_thin_boxes, "nms, 100,000 thin boxes"),
    "crossing": (partial(_thin_boxes, both_ways=True), "nms, 100,000 thin boxes, upright and level"),
    "cluster": (_one_cluster, "fuse, 100,000 boxes, half in one cluster"),
}


def _scaling_of(name: str, rounds: int) -> list[Row]:
    make, work = _SHAPES[name]
    timings = race(
        [Contender(OURS, make(100_000), None), Contender("itself on 10,000", make(10_000), None)], rounds
    )
    return [compare(work, timings, "itself on 10,000", costs_at_most(15))]


def _all_cores(rounds: int) -> list[Row]:
    one_thread = partial(boxsieve.postprocess, real_batch(_BATCH_SIZE), "yolov8", DEPLOYMENT)
    expected, cores = as_tables(one_thread()), core_count()

    def on_all_cores() -> boxsieve.Detections:
        with patch.object(kernels, "THREAD_LIMIT", cores):
            return one_thread()

    contenders = [
        Contender(OURS, on_all_cores, lambda found: same_tables(expected, as_tables(found))),
        Contender("itself on one thread", one_thread, None),
    ]
    work = f"{_BATCH_SIZE} frames on {cores} cores"
    return [compare(work, race(contenders, rounds), "itself on one thread", faster(0.9 * cores))]


def _nms_contenders(scene: Scene) -> list[Contender]:
    ours = partial(boxsieve.ops.nms, *scene, IOU_THRESHOLD)
    return [Contender(OURS, ours, None), *nms_peers(scene, ours()).values()]


def _clustered_nms(count: int, target: Target, rounds: int) -> list[Row]:
    timings = race(in_turn(map(_nms_contenders, clustered_scenes(count))), rounds)
    return [compare(f"nms, {count:,} boxes", timings, timings.keys() - {OURS}, target)]


def _awkward_nms(name: str, rounds: int) -> list[Row]:
    make, text = _AWKWARD_SCENES[name]
    everyone = _nms_contenders(Scene(*awkward.large_scene(make, _AWKWARD_COUNT)))
    # torchvision takes most of a second on some of these, and is far from a close second.
    timings = race([each for each in everyone if each.name in (OURS, TORCHVISION)], min(rounds, 5))
    return [compare(f"nms, {_AWKWARD_COUNT:,} boxes, {text}", timings, TORCHVISION, faster(1))]


def _scaling(count: int, rounds: int) -> list[Row]:
    def contender(name: str, scene: Scene) -> Contender:
        ours = partial(boxsieve.ops.nms, *scene, IOU_THRESHOLD)

        def check(kept: np.ndarray) -> str:
            peer = nms_peers(scene, kept)["powerboxes R-tree"]
            remark = peer.check(peer.call())
            return remark and f"was checked against powerboxes, which {remark}"

        return Contender(name, ours, check)

    canvas, fewer = CANVAS_PIXELS[count], f"itself on {count:,}"
    larger, smaller = clustered_scenes(10 * count, canvas * math.sqrt(10)), clustered_scenes(count)
    (ours,) = in_turn([contender(OURS, scene)] for scene in larger)
    (itself,) = in_turn([contender(fewer, scene)] for scene in smaller)
    timings = race([ours, itself], rounds)
    return [compare(f"nms, {10 * count:,} boxes at the same density", timings, fewer, costs_at_most(15))]
