"""boxsieve's operator beside ONNX's standard ones, inside ONNX Runtime."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from statistics import median
from typing import Any

import numpy as np
import onnx
import onnxruntime

import boxsieve.onnx
from benchmarks.checks import same_items
from benchmarks.frames import DEPLOYMENT, as_video, real_frames
from benchmarks.harness import BURST_SECONDS, OURS, Call, Clock, Contender, in_turn, race, wall_clock
from benchmarks.targets import Case, Row, compare, faster

TITLE = "Inside ONNX Runtime, one thread each"
_STANDARD = "standard operators"
_OPTIONS = replace(DEPLOYMENT, multi_label=True)  # NonMaxSuppression offers every class of a row.

_HEADER = '<ir_version: 8, opset_import: ["": 17]>'
_NO_NETWORK = f"{_HEADER} detector (float[1, 84, 8400] output) => (float[1, 84, 8400] output) {{}}"
_STANDARD_MODEL = f"""{_HEADER}
standard (float[1, 84, 8400] output) => (int64[kept, 3] picks)
<int64[2] widths = {{4, 80}}, int64[1] most = {{{_OPTIONS.max_detections}}},
 float[1] iou = {{{_OPTIONS.iou_threshold}}}, float[1] least = {{{_OPTIONS.score_threshold}}}>
{{
    columns, scores = Split<axis = 1>(output, widths)
    boxes = Transpose<perm = [0, 2, 1]>(columns)
    picks = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, iou, least)
}}
"""


def method() -> str:
    return (
        "Each session holds only the post-processing of a real frame, with every class of a row. The "
        "*standard operators* are Split, Transpose and NonMaxSuppression, which return only indices. A "
        "frame that was *just written* is still in the cache, as a model leaves it, and one *from memory* "
        "is not."
    )


def cases() -> Iterator[Case]:
    for photo in real_frames():
        yield Case(f"onnx-{photo}", partial(_frame, photo))


def _session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.register_custom_ops_library(boxsieve.onnx.library_path())
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _after_writing(frames: Iterator[np.ndarray], target: np.ndarray, call: Call) -> float:
    samples, end = [], time.perf_counter() + BURST_SECONDS
    while time.perf_counter() < end:
        target[...] = next(frames)
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return median(samples)


def _frame(photo: str, rounds: int) -> list[Row]:
    ours = _session(boxsieve.onnx.append(onnx.parser.parse_model(_NO_NETWORK), "yolov8", _OPTIONS))
    standard = _session(onnx.parser.parse_model(_STANDARD_MODEL))

    def contenders(frame: np.ndarray, clock: Clock = wall_clock) -> list[Contender]:
        feeds = {"output": frame}

        def check(outputs: Any) -> str:
            (count,), classes, rows = ours.run(["counts", "classes", "indices"], feeds)
            kept = zip(classes[0, :count].tolist(), rows[0, :count].tolist(), strict=True)
            return same_items(kept, map(tuple, outputs[0][:, 1:].tolist()))

        return [
            Contender(OURS, partial(ours.run, ["counts", "boxes", "scores", "classes"], feeds), None, clock),
            Contender(_STANDARD, partial(standard.run, ["picks"], feeds), check, clock),
        ]

    video = as_video(real_frames()[photo])
    written = video[0].copy()
    fresh = race(contenders(written, partial(_after_writing, cycle(video), written)), rounds)
    stale = race(in_turn(map(contenders, video)), rounds)
    return [
        compare(f"{photo} frame, just written", fresh, _STANDARD, faster(4)),
        compare(f"{photo} frame, from memory", stale, _STANDARD, faster(4)),
    ]
