"""Outputs that contradict their head, each with the cure that its refusal must offer.

`check` takes a callable like `boxsieve.postprocess`, so every way of calling can be held to them.
"""

from dataclasses import dataclass, field, fields, replace
from functools import cache

import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput, Options
from tests import raw_maps, real_tensors
from tests.compare import assert_identical

SQUARE, FULL_HD = (640, 640), [(1080, 1920)]
_OPTION_NAMES = {each.name for each in fields(Options)}


@dataclass
class Case:
    inputs: object
    head: Head
    cure: dict  # Fields of the head or options, each of which the message spells out.
    image_sizes: list | None = None
    options: Options = field(default_factory=Options)

    def cured(self):
        options = {name: value for name, value in self.cure.items() if name in _OPTION_NAMES}
        head = {name: value for name, value in self.cure.items() if name not in _OPTION_NAMES}
        return replace(self.head, **head), replace(self.options, **options)

    def words(self):
        for name, value in self.cure.items():
            yield f"layout {value}" if name == "layout" else f"{name}={value!r}".replace("'", '"')


def frame_of(row_count, class_count=80):
    output = np.zeros((1, 4 + class_count, row_count), "f4")
    output[0, :4, row_count // 3], output[0, -1, row_count // 3] = (160, 192, 100, 60), 0.9
    return output


def _real(file, key="output"):
    return real_tensors.load(file)[key][-1:]


def _logits(probabilities):
    return np.log(probabilities.clip(1e-6, 1 - 1e-6) / (1 - probabilities.clip(1e-6, 1 - 1e-6)))


@cache
def cases():
    crowd, sized = _real("yolov8n_640"), Head("yolov8", input_size=SQUARE)
    logits = np.hstack([crowd[:, :4], _logits(crowd[:, 4:])])
    maps = raw_maps.yolov8_maps(np.random.default_rng(0), 80, images=1)
    for each in maps:
        each[:, 64:] = 0.001
    maps[1][0, 70, 2, 3] = 0.9
    quantised = [(each * 100).round().clip(-128, 127).astype("i1") for each in maps]
    raw = Head("yolov8_raw", input_size=raw_maps.SIZE)
    yolox = _real("yolox_nano_416")
    detr = {"boxes": _real("detr_r50", "pred_boxes"), "scores": _real("detr_r50", "logits")}
    powers = np.exp(detr["scores"])
    twins = np.float32([[[0, 0, 10, 10, 0.9, 2], [0, 0, 10, 10, 0.8, 7]]])
    protos = {"output": frame_of(100, 112), "protos": np.zeros((1, 32, 96, 160), "f4")}
    e2e, greedy = Head("end_to_end"), {"method": "greedy"}
    pose = _real("yolov8n_pose_320").copy()
    pose[:, 5::3] *= 320
    pose[:, 6::3] *= 320
    posed = Head("yolov8", class_count=1, keypoint_count=17, input_size=(320, 320), normalized=True)
    padded = Head("yolov5", input_size=(416, 416), resize="top_left")
    return {
        "a YOLOv8 export as end_to_end": Case(crowd, e2e, {"layout": "yolov8"}),
        "an end-to-end export as yolov8": Case(
            _real("yolo26n_640_end2end"), Head("yolov8"), {"layout": "end_to_end"}
        ),
        "an undecoded YOLOX as decoded": Case(yolox, padded, {"layout": "yolox"}, [(600, 800)]),
        "keypoints in pixels as fractions": Case(pose, posed, {"keypoints_normalized": False}),
        "an oriented head": Case(
            frame_of(100, 16)[:, [*range(18), 19, 18]],
            Head("yolov8"),
            {"class_count": 15, "box_format": "cxcywhr"},
        ),
        "too few classes": Case(crowd, Head("yolov8", class_count=79), {"class_count": 80}),
        "601 classes": Case(frame_of(8400, 601), Head("yolov8", class_count=80), {"class_count": 601}),
        "extras": Case(crowd, Head("yolov8", class_count=79), {"extra_count": 1}),
        "a pose": Case(_real("yolov8n_pose_320"), Head("yolov8"), {"class_count": 1, "keypoint_count": 17}),
        "small swapped axes": Case(
            frame_of(336).mT.copy(), Head("yolov8", class_count=80), {"channels_last": True}
        ),
        "a seventh column": Case(np.dstack([twins, twins[..., :1]]), Head("rows"), {"extra_count": 1}),
        "rows of a square": Case(frame_of(2100), sized, {"input_size": (320, 320)}, FULL_HD),
        "rows of a small square": Case(frame_of(336) / 2, sized, {"input_size": (128, 128)}, [SQUARE]),
        "rows of the photo's rectangle": Case(frame_of(5040), sized, {"input_size": (384, 640)}, FULL_HD),
        "rows of a larger rectangle": Case(frame_of(19320), sized, {"input_size": (736, 1280)}, FULL_HD),
        "rows under P6": Case(
            frame_of(20400), Head("yolov8", input_size=(1280, 1280)), {"input_size": (768, 1280)}, FULL_HD
        ),
        "rows under P2": Case(frame_of(20400), sized, {"input_size": (384, 640)}, FULL_HD),
        "prototypes of other proportions": Case(
            protos, replace(sized, mask_count=32), {"input_size": (384, 640)}
        ),
        "pixels as fractions": Case(crowd, replace(sized, normalized=True), {"normalized": False}),
        "pixels as fractions of a photo": Case(
            crowd, replace(sized, normalized=True), {"normalized": False}, FULL_HD
        ),
        "fractions as pixels": Case(
            _real("yolo26n_640_end2end"), replace(e2e, input_size=SQUARE), {"normalized": True}, [SQUARE]
        ),
        "fractions that fall in the padding": Case(
            _real("yolov8n_320_normalized"),
            Head("yolov8", input_size=(320, 320)),
            {"normalized": True},
            FULL_HD,
            Options(multi_label=True),
        ),
        "logits": Case(logits, sized, {"activation": "sigmoid"}),
        "logits that all lie below the threshold": Case(
            np.hstack([logits[:, :4], logits[:, 4:].clip(max=-0.6)]), sized, {"activation": "sigmoid"}
        ),
        "a second sigmoid": Case(maps, raw, {"activation": "none"}),
        "a second sigmoid under a high threshold": Case(
            maps, raw, {"activation": "none"}, None, Options(score_threshold=0.6)
        ),
        "a second sigmoid on int8": Case(quantised, replace(raw, scale=0.01), {"activation": "none"}),
        "a second softmax": Case(
            detr | {"scores": powers / powers.sum(2, keepdims=True)}, Head("detr"), {"activation": "none"}
        ),
        "class_agnostic without suppression": Case(twins, e2e, greedy, None, Options(class_agnostic=True)),
        "iou_threshold without suppression": Case(
            detr, Head("detr"), greedy, None, Options(iou_threshold=0.7)
        ),
        "overlap without suppression": Case(twins, e2e, greedy, None, Options(overlap="ios")),
        "an unknown resize": Case(
            yolox, Head("yolox", input_size=(416, 416), resize="unknown"), {"resize": "top_left"}, FULL_HD
        ),
    }


def check(postprocess, case):
    """The call is refused, and following the cure gives the library's own answer."""
    with pytest.raises(InvalidInput) as caught:
        list(postprocess(case.inputs, case.head, case.options, image_sizes=case.image_sizes))
    assert [word for word in case.words() if word not in str(caught.value)] == [], str(caught.value)
    expected = boxsieve.postprocess(case.inputs, *case.cured(), image_sizes=case.image_sizes)
    assert expected.counts.all() or case.head.mask_count
    assert_identical(postprocess(case.inputs, *case.cured(), image_sizes=case.image_sizes), expected)
