"""Masks, undecoded maps, the prefilter, and ultralytics' whole post-processing step."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
import torchvision
from ultralytics.models import yolo
from ultralytics.utils.ops import process_mask_native

import boxsieve
import boxsieve.ultralytics
from benchmarks.checks import Mismatch, same_items
from benchmarks.frames import DEPLOYMENT, as_video, real_frames
from benchmarks.harness import OURS, Contender, in_turn, race
from benchmarks.targets import Case, Row, compare, costs_at_most, faster
from boxsieve import Head, engine
from boxsieve.basics.arrays import dtype_named
from boxsieve_protos.detections import serialize_detections
from tests import dense_models, raw_maps, real_tensors
from tests.peers.yolo_models import predictor_step
from tests.reference_masks import float_segmentation

TITLE = "Heads and masks on the CPU, one thread each"
_PHOTO, _MASK_COUNT = (1080, 1920), 20


def method() -> str:
    return (
        f"The masks are the best {_MASK_COUNT} of a real YOLOv8n-seg frame. boxsieve's time includes "
        "finding their boxes, which ultralytics' `process_mask_native` is given. The maps are generated "
        "for a 640 px input. *NumPy first* decodes them in NumPy and then calls boxsieve, or torchvision "
        "for YuNet's real frame. *ultralytics' step* is its predictor's `postprocess` for a 1080p photo, "
        "with and without `accelerate`."
    )


def cases() -> Iterator[Case]:
    for at, photo in enumerate(("bus", "mosaic")):
        yield Case(f"masks-{photo}", partial(_masks, at, photo))
    yield Case("raw-yolov8", _raw_yolov8)
    yield Case("raw-yolov5", _raw_yolov5)
    yield Case("faces", _faces)
    for layout, file in (("yolov8", "yolov8n_640"), ("yolov5", "yolov5n"), ("boxes_scores", "yolov8n_640")):
        for dtype in ("float32", "float16", "bfloat16", "int8"):
            yield Case(f"prefilter-{layout}-{dtype}", partial(_prefilter, layout, file, dtype))
    for task in ("detect", "pose", "segment", "retina"):
        yield Case(f"ultralytics-{task}", partial(_ultralytics, task))


def masked(output: Any, protos: Any) -> boxsieve.Detections:
    head = Head("yolov8", mask_count=32, input_size=(320, 320))
    rules = {"score_threshold": 0.001, "multi_label": True, "max_detections": _MASK_COUNT}
    return boxsieve.postprocess((output, protos), head, image_sizes=[_PHOTO], **rules)


def native_masks(output: np.ndarray, protos: np.ndarray, device: str = "cpu") -> Contender:
    found = masked(output, protos)
    reply = b"".join(serialize_detections(found, _MASK_COUNT))
    ours = np.asarray(found[0].masks)

    def check(theirs: torch.Tensor) -> str:
        share = (ours != theirs.numpy(force=True)).sum() / ours.sum()
        if len(ours) != _MASK_COUNT or share > 0.02:
            raise Mismatch(f"{share:.2%} of the pixels of {len(ours)} masks differ")
        return f"differs in {share:.2%} of the masks' pixels. Our reply is {len(reply):,} bytes"

    tensors = (torch.tensor(each, device=device) for each in (protos[0], found[0].extras, found[0].boxes))
    return Contender("process_mask_native", partial(process_mask_native, *tensors, _PHOTO), check)


def _masks(at: int, photo: str, rounds: int) -> list[Row]:
    inputs = float_segmentation(at)
    timings = race([Contender(OURS, partial(masked, *inputs), None), native_masks(*inputs)], rounds)
    return [compare(f"{_MASK_COUNT} masks at 1080p, {photo}", timings, "process_mask_native", faster(30))]


def _against_numpy_first(maps: list[np.ndarray], head: Head, decode: Any, rounds: int) -> list[Row]:
    ours, decoded = partial(boxsieve.postprocess, maps, head), head.layout.removesuffix("_raw")
    expected = ours()[0].indices.tolist()
    peer = Contender(
        "NumPy first",
        lambda: boxsieve.postprocess(decode(maps, 80, dtype="f4"), decoded),
        lambda found: same_items(expected, found[0].indices.tolist()),
    )
    return [
        compare(
            f"{head.layout} maps", race([Contender(OURS, ours, None), peer], rounds), peer.name, faster(10)
        )
    ]


def _maps(shape_of: Any, score_index: Any) -> list[np.ndarray]:
    """With about a hundred candidates."""
    random = np.random.default_rng(0)
    maps = [random.normal(size=shape_of(640 // stride)).astype("f4") for stride in raw_maps.STRIDES]
    for each in maps:
        scores = each[score_index]
        scores += np.where(random.random(scores.shape) < 35 / scores.size, 1, -9).astype("f4")
    return maps


def _raw_yolov8(rounds: int) -> list[Row]:
    maps = _maps(lambda side: (1, 144, side, side), np.s_[:, 64:])
    return _against_numpy_first(
        maps, Head("yolov8_raw", input_size=(640, 640)), raw_maps.decode_yolov8, rounds
    )


def _raw_yolov5(rounds: int) -> list[Row]:
    maps = _maps(lambda side: (1, len(raw_maps.ANCHORS[0]), side, side, 85), np.s_[..., 4])
    head = Head("yolov5_raw", input_size=(640, 640), anchor_sizes=raw_maps.ANCHORS)
    return _against_numpy_first(maps, head, raw_maps.decode_yolov5, rounds)


def _faces(rounds: int) -> list[Row]:
    outputs, head, options = dense_models.call_of("yunet")
    ours = partial(boxsieve.postprocess, outputs, head, options)
    strides = (8, 16, 32)
    cells = [np.dstack(np.mgrid[: 640 // s, : 640 // s][::-1]).reshape(-1, 2).astype("f4") for s in strides]

    def numpy_first() -> tuple[np.ndarray, ...]:
        decoded = []
        for stride, cell in zip(strides, cells, strict=True):
            scores, objectness, boxes, points = (
                outputs[f"{name}_{stride}"][0] for name in ("cls", "obj", "bbox", "kps")
            )
            centres, halves = (cell + boxes[:, :2]) * stride, np.exp(boxes[:, 2:]) * (stride / 2)
            keypoints = (points.reshape(-1, 5, 2) + cell[:, None]) * stride
            decoded.append(
                (
                    np.hstack([centres - halves, centres + halves]),
                    np.sqrt(scores * objectness)[:, 0],
                    keypoints,
                )
            )
        boxes, scores, keypoints = map(np.concatenate, zip(*decoded, strict=True))
        rows = np.flatnonzero(scores > options.score_threshold)
        kept = torchvision.ops.nms(
            torch.from_numpy(boxes[rows]), torch.from_numpy(scores[rows]), options.iou_threshold
        )
        rows = rows[kept.numpy()]
        return rows, boxes[rows], scores[rows], keypoints[rows]

    expected = ours()[0].indices.tolist()
    peer = Contender("NumPy first", numpy_first, lambda found: same_items(expected, found[0].tolist()))
    return [
        compare(
            "YuNet, a 640 px frame", race([Contender(OURS, ours, None), peer], rounds), peer.name, faster(10)
        )
    ]


def _prefilter(layout: str, file: str, dtype: str, rounds: int) -> list[Row]:
    """On the least crowded real frame. One read is `max()` of the same bytes as integers."""
    frames = as_video(next(iter(real_frames(file).values())), layout)
    timings = race(in_turn(_prefilter_contenders(frame, layout, dtype) for frame in frames), rounds)
    target = costs_at_most(1.3 if dtype == "float32" else 1.5)
    return [compare(f"prefilter, {layout}, {dtype}", timings, "one read", target)]


def _prefilter_contenders(frame: np.ndarray, layout: str, dtype: str) -> list[Contender]:
    head = Head(layout)
    frame = (
        np.concatenate([frame[:, :4] / 640, frame[:, 4:]], 1)
        if layout != "yolov5"
        else frame / ([640] * 4 + [1] * 81)
    )
    if dtype == "int8":
        frame, head = frame.clip(0, 1) * 255 - 128, replace(head, scale=1 / 255, zero_point=-128)
    frame = frame.astype(dtype_named(dtype))
    arrays = {"output": frame}
    if layout == "boxes_scores":
        arrays = {"boxes": frame[:, :4].mT.copy(), "scores": frame[:, 4:].mT.copy()}
        head = replace(head, box_format="cxcywh")
    as_integers = [array.view(f"i{array.itemsize}") for array in arrays.values()]

    def check(answer: tuple[Any, Any]) -> str:
        kept = boxsieve.postprocess(arrays, head, method="none", max_detections=None)[0].indices
        needed, sent = set(kept.tolist()), set(answer[1].rows.tolist())
        if len(sent) > len(needed) * 9 / 8:  # It rounds its count of rows up.
            raise Mismatch(f"sends {len(sent):,} rows for {len(needed):,} candidates")
        return same_items(needed, needed & sent)

    return [
        Contender(OURS, lambda: engine.prepare(arrays, head, DEPLOYMENT).prefilter(), check),
        Contender("one read", lambda: [each.max() for each in as_integers], None),
    ]


def _ultralytics(task: str, rounds: int) -> list[Row]:
    side, class_count, settings = 320, 80, {"task": task}
    if task == "detect":
        side, theirs, outputs = 640, yolo.detect.DetectionPredictor, [real_frames()["bus"]]
    elif task == "pose":
        output = real_tensors.load("yolov8n_pose_320")["output"][:1] * np.float32(
            [[320]] * 4 + [[1]] + [[320], [320], [1]] * 17
        )
        class_count, theirs, outputs = 1, yolo.pose.PosePredictor, [output]
    else:
        theirs, outputs = yolo.segment.SegmentationPredictor, list(float_segmentation(1))
        settings = {"task": "segment", "retina_masks": task == "retina"}
    tensors = list(map(torch.tensor, outputs))

    def step(kind: type) -> Any:
        return partial(predictor_step(kind, class_count, side, _PHOTO, **settings), tensors)

    def rows(results: list[Any]) -> list[tuple[float, ...]]:
        return list(map(tuple, results[0].boxes.data.numpy().round(1).tolist()))

    ours = step(getattr(boxsieve.ultralytics, theirs.__name__))
    peer = Contender("ultralytics", step(theirs), lambda results: same_items(rows(ours()), rows(results)))
    work = f"ultralytics' step, {task.replace('retina', 'retina_masks')}, {len(ours()[0])} found"
    target = faster(10 if len(outputs) > 1 else 3)
    return [compare(work, race([Contender(OURS, ours, None), peer], rounds), "ultralytics", target)]
