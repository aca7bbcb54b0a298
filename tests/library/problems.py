"""Seeded calls of postprocess that between them use every layout, dtype, Head field and Options field."""

from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from boxsieve import Head, Options
from tests.library.scenes import F32, clustered_boxes, pick, sprinkle, tied_scores
from tests.reference_heads import yolox_cells

LAYOUTS = ("yolov8", "yolov5", "yolox", "boxes_scores", "anchors", "detr", "rows")
DTYPES = ("float32", "float16", "float64", "bfloat16", "int8", "uint8")
INPUT_SIZE = (64, 96)


@dataclass
class Problem:
    inputs: object
    head: Head
    options: Options
    image_sizes: list | None

    def run(self, postprocess):
        return postprocess(self.inputs, self.head, self.options, image_sizes=self.image_sizes)

    @property
    def uses_exp(self):
        head, options = self.head, self.options
        return (
            head.layout in ("yolox", "detr")
            or head.activation in ("sigmoid", "softmax")
            or options.method == "soft_gaussian"
            or (head.layout == "boxes_scores" and "anchors" in self.inputs)
            or (head.box_format == "cxcywhr" and options.method == "soft_linear")
        )

    def __str__(self):
        return f"{self.head}\n{self.options}\nimage_sizes={self.image_sizes}"


def random_problem(layout, seed, dtype="float32"):
    random = np.random.default_rng([LAYOUTS.index(layout), DTYPES.index(dtype), seed])
    class_count = pick(random, 1, 2, 3, 7, 33)
    shape = (pick(random, 1, 2, 3), pick(random, 1, 5, 31, 33, 70, 150))
    fields = _head_fields(random, layout, class_count)
    arrays = _MAKERS[layout](random, shape, class_count, fields)
    arrays = _stored_as(random, arrays, dtype, fields)
    head = Head("boxes_scores" if layout == "anchors" else layout, **fields)
    sizes = None
    if random.random() < 0.5 and (head.input_size or (head.normalized and head.resize == "stretch")):
        sizes = [tuple(random.integers(20, 1500, 2).tolist()) for _ in range(shape[0])]
        if head.box_format == "cxcywhr" and head.resize == "stretch":
            sizes = [(INPUT_SIZE[0] * 3, INPUT_SIZE[1] * 3)] * shape[0]
    problem = Problem(arrays.get("output", arrays), head, random_options(random, class_count, head), sizes)
    if layout == "detr":  # Its own method would leave the other options without effect.
        problem.options = replace(problem.options, method=problem.options.method or "none")
    if problem.uses_exp and problem.options.max_candidates is None and class_count > 7:
        # Among thousands of scores, some are so close that a rounding of exp decides their order.
        problem.options = replace(problem.options, max_candidates=200)
    return problem


def random_options(random, class_count, head):
    def sometimes(value, share=0.25):
        return value if random.random() < share else None

    score_scale = 1 / class_count if head.activation == "softmax" or head.layout == "detr" else 1
    return Options(
        score_threshold=sometimes((random.random(class_count) * 0.7 * score_scale).tolist())
        or pick(random, 0, 0.05, 0.25, 0.25, 0.5, -np.inf) * score_scale,
        iou_threshold=sometimes(random.random(class_count).tolist())
        or pick(random, 0, 0.1, 0.25, 0.45, 0.5, 1),
        max_detections=pick(random, None, None, None, 300, 300, 40, 7, 1, pick(random, 0, 2)),
        max_per_class=sometimes(pick(random, 0, 1, 2, 3, 5, 9)),
        max_candidates=sometimes(pick(random, 0, 1, 10, 32, 65, 100)),
        multi_label=random.random() < 0.4,
        class_agnostic=random.random() < 0.3,
        classes=sometimes(np.flatnonzero(random.random(class_count) < 0.7).tolist()),
        method=pick(random, None, None, "greedy", "greedy", "none", "soft_gaussian", "soft_linear"),
        sigma=pick(random, 0.5, 0.2, 2.0),
        overlap=pick(random, "iou", "iou", "ios", "ios" if head.box_format == "cxcywhr" else "diou"),
    )


def _head_fields(random, layout, class_count):
    fields = {"input_size": INPUT_SIZE, "resize": pick(random, None, "letterbox", "top_left", "stretch")}
    if layout in ("yolov8", "yolov5", "yolox") or random.random() < 0.5:
        fields["class_count"] = class_count
    if layout in ("yolov8", "yolov5", "boxes_scores", "rows"):
        formats = (None, None, "xyxy", "cxcywh", "xywh", "cxcywhr" if layout != "yolov5" else None)
        fields["box_format"] = pick(random, *formats)
    if layout in ("yolov8", "yolov5", "rows"):
        fields["keypoint_count"] = pick(random, 0, 0, 1, 4)
    if layout != "yolox":
        fields["normalized"] = layout == "detr" or random.random() < 0.4
        if random.random() < 0.25 and fields.get("box_format") != "cxcywhr":
            fields |= {"input_size": None, "resize": "stretch"}
    if layout != "detr":
        softmax = "softmax" if layout in ("yolov8", "boxes_scores", "anchors") else None
        fields["activation"] = pick(random, None, None, "none", "sigmoid", softmax)
        if class_count > 1 and random.random() < 0.3:
            fields["background_class"] = int(random.integers(class_count))
    return fields


def _raw_boxes(random, shape, fields, own_format):
    boxes, box_format = clustered_boxes(random, shape), fields.get("box_format") or own_format
    if box_format == "cxcywhr":  # Its overlap is compared by tolerance, so none may sit on a threshold.
        boxes += random.random(boxes.shape, F32)
    if box_format != "xyxy":
        boxes[..., 2:] -= boxes[..., :2]
    sprinkle(random, boxes[..., 2:], [0, -12], 0.02)
    if fields.get("normalized"):
        boxes /= 64
    if box_format == "cxcywhr":
        boxes = np.concatenate([boxes, random.uniform(-4, 4, (*shape, 1))], axis=-1)
    return boxes


def _raw_scores(random, shape, fields):
    if fields.get("activation") == "softmax":
        return random.normal(0, 1.5, shape)
    scores = tied_scores(random, shape)
    return scores * 8 - 5 if fields.get("activation") == "sigmoid" else scores * 1.25 - 0.25


def _extras(random, shape, fields):
    fields["extra_count"] = pick(random, 0, 0, 2)
    width = 3 * fields.get("keypoint_count", 0) + fields["extra_count"]
    return random.uniform(-0.2, 1.2, (*shape, width)) * (1 if fields.get("normalized") else 90)


def _yolo_rows(random, shape, score_count, fields, boxes=None):
    boxes = _raw_boxes(random, shape, fields, "cxcywh") if boxes is None else boxes
    scores = _raw_scores(random, (*shape, score_count), fields)
    return np.concatenate([boxes[..., :4], scores, _extras(random, shape, fields), boxes[..., 4:]], axis=-1)


def _yolov8(random, shape, class_count, fields):
    return {"output": _yolo_rows(random, shape, class_count, fields).transpose(0, 2, 1)}


def _yolov5(random, shape, class_count, fields):
    return {"output": _yolo_rows(random, shape, 1 + class_count, fields)}


def _yolox(random, shape, class_count, fields):
    fields["strides"] = pick(random, None, (16,), (32, 8), (8, 16, 32))
    shape = (shape[0], len(yolox_cells(Head("yolox", **fields))))
    boxes = random.uniform([-1, -1, 0, 0], [2, 2, 2, 2], (*shape, 4))
    return {"output": _yolo_rows(random, shape, 1 + class_count, fields, boxes)}


def _boxes_scores(random, shape, class_count, fields):
    boxes = _raw_boxes(random, pick(random, shape, (*shape, class_count)), fields, "xyxy")
    return {"boxes": boxes, "scores": _raw_scores(random, (*shape, class_count), fields)}


def _anchors(random, shape, class_count, fields):
    fields["variances"] = pick(random, None, (0.1, 0.2), (0.1, 0.15, 0.2, 0.3))
    fields["box_format"] = pick(random, None, None, "cxcywh", "xyxy", "xywh")
    return {
        "boxes": random.normal(0, 0.5, (*pick(random, shape, (*shape, class_count)), 4)),
        "scores": _raw_scores(random, (*shape, class_count), fields),
        "anchors": _raw_boxes(random, shape[1:], fields, "cxcywh"),
    }


def _detr(random, shape, class_count, fields):
    scores = _raw_scores(random, (*shape, class_count + 1), {"activation": "softmax"})
    return {"boxes": _raw_boxes(random, shape, fields, "cxcywh"), "scores": scores}


def _rows(random, shape, class_count, fields):
    ids = random.integers(0, class_count, (*shape, 1)) + pick(random, 0, 0, 0.75)
    parts = {
        "coord_start": _raw_boxes(random, shape, fields, "xyxy"),
        "score_index": _raw_scores(random, (*shape, 1), fields),
        "id_index": sprinkle(random, ids, [-1, -0.5, class_count, class_count + 40], 0.1),
    }
    names = [str(name) for name in random.permutation(list(parts))]
    if class_count == 1:
        names.remove("id_index")
        fields["id_index"] = -1
    columns = [parts[name] for name in names]
    starts = np.cumsum([0] + [column.shape[-1] for column in columns])
    fields |= dict(zip(names, starts.tolist(), strict=False))
    return {"output": np.concatenate([*columns, _extras(random, shape, fields)], axis=-1)}


_MAKERS = dict(zip(LAYOUTS, (_yolov8, _yolov5, _yolox, _boxes_scores, _anchors, _detr, _rows), strict=True))


def _stored_as(random, arrays, dtype, fields):
    if dtype in ("int8", "uint8"):
        return _quantised(random, arrays, np.dtype(dtype), fields)
    dtype = ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype
    stored = {name: np.array(array, dtype, order="C") for name, array in arrays.items()}
    if random.random() < 0.4:
        for array in stored.values():
            sprinkle(random, array, [np.nan, np.inf, -np.inf, -0.0], 0.05 / array.shape[-1] ** 0.5)
    return stored


def _quantised(random, arrays, dtype, fields):
    """Anchors stay float32, as they do beside a quantised model."""
    limits, stored, scales, zeros = np.iinfo(dtype), {}, {}, {}
    for name, array in arrays.items():
        if name == "anchors":
            stored[name] = array.astype(F32)
            continue
        scales[name] = float(min(np.abs(array).max() / 100, 0.3)) or 1.0
        zeros[name] = int(limits.min + random.integers(100, 156))
        stored[name] = (
            np.round(array / scales[name] + zeros[name]).clip(limits.min, limits.max).astype(dtype, "C")
        )
    one = "output" in arrays
    fields |= {"scale": scales["output"] if one else scales, "zero_point": zeros["output"] if one else zeros}
    return stored


def converted(inputs, convert):
    """One array or a mapping of them, each in another form or place."""
    if isinstance(inputs, dict):
        return {name: convert(array) for name, array in inputs.items()}
    return convert(inputs)
