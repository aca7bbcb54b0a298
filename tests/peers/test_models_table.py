"""Each row of the table in docs/models.md, as it is written, against the model's own post-processing."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torchvision
import transformers
from pycocotools import mask as coco_mask
from ultralytics.models import yolo

import boxsieve
from boxsieve import Head
from tests import dense_models, real_tensors
from tests.peers.yolo_models import noisy_model, predictor_step, upstream
from tests.reference_masks import float_segmentation

PAGE = (Path(__file__).parents[2] / "docs" / "models.md").read_text("utf-8")
TABLE = {
    name: code for name, *code in re.findall(r"^\| ([^|]+) \| `(Head\(.*?\))` \|(?: `(.*?)`)? \|", PAGE, re.M)
}
ANCHORS = [[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]]
PHOTO = (1080, 1920)


def as_written(row, side=None, **names):
    """`postprocess` with the row's head and options."""
    names = {"Head": Head, "size": (side, side), "anchors": ANCHORS} | names
    head, options = eval(TABLE[row][0], names), eval(f"dict({TABLE[row][1]})", names)
    return lambda inputs, *more, **keywords: boxsieve.postprocess(inputs, head, *more, **keywords | options)


def assert_same(found, boxes, scores, classes, pixels=0.01):
    order = np.argsort(-np.asarray(scores), kind="stable")
    assert len(found) == len(order) > 0
    np.testing.assert_allclose(found.scores, np.asarray(scores)[order], atol=2e-6)
    # Quantised scores tie, and upstream may order those either way.
    ours, theirs = np.column_stack([found.boxes, found.classes]), np.column_stack([boxes, classes])
    assert (abs(ours[:, None] - theirs).max(axis=2).min(axis=0) <= pixels).all()


def stored(file, image=0):
    return real_tensors.load(file)["output"][image : image + 1].copy()


def noise(name, end_to_end=False):
    network = noisy_model(name, class_count=15 if "obb" in name else None).model
    if end_to_end:
        network.end2end = True
    with torch.no_grad():
        return network(torch.zeros(1, 3, 320, 320))


def in_pixels(output, side, factors):
    return output * np.float32([side if each else 1 for each in factors]).reshape(
        -1, *[1] * (output.shape[2] != 6)
    )


def raw_maps():
    decoded, raw = noise("yolov8n")
    joined = torch.cat([raw["boxes"], raw["scores"]], 1).split([1600, 400, 100], 2)
    return [each.reshape(1, 144, side, side) for each, side in zip(joined, (40, 20, 10), strict=True)], [
        decoded
    ]


def same(outputs):
    return outputs, outputs


def tflite(file, side, factors):
    return [stored(file, 1)], [in_pixels(stored(file, 1), side, factors)]


# The input's side, the task, and what makes our inputs and upstream's.
ULTRALYTICS = {
    "YOLOv8, YOLO11": (640, "detect", lambda: same([stored("yolov8n_640", 2)])),
    "YOLOv8 TFLite": (320, "detect", lambda: tflite("yolov8n_320_normalized", 320, [1] * 4 + [0] * 80)),
    "YOLOv8 pose": (
        320,
        "pose",
        lambda: same(tflite("yolov8n_pose_320", 320, [1, 1, 1, 1, 0] + [1, 1, 0] * 17)[1]),
    ),
    "YOLOv8 segmentation": (320, "segment", lambda: same(float_segmentation())),
    "YOLOv8 oriented": (320, "obb", lambda: same([noise("yolov8n-obb")[0]])),
    "YOLOv8 cut for an NPU": (320, "detect", raw_maps),
    "YOLO26, YOLOv10": (
        640,
        "detect",
        lambda: same(tflite("yolo26n_640_end2end", 640, [1, 1, 1, 1, 0, 0])[1]),
    ),
    "YOLO26 TFLite": (640, "detect", lambda: tflite("yolo26n_640_end2end", 640, [1, 1, 1, 1, 0, 0])),
    "YOLO26 pose": (320, "pose", lambda: same([noise("yolo26n-pose", True)[0]])),
    "YOLO26 segmentation": (320, "segment", lambda: same(list(noise("yolo26n-seg", True)[0]))),
    "YOLO26 oriented": (320, "obb", lambda: same([noise("yolo26n-obb", True)[0]])),
}
PREDICTORS = {
    "detect": (yolo.detect.DetectionPredictor, 80),
    "pose": (yolo.pose.PosePredictor, 1),
    "segment": (yolo.segment.SegmentationPredictor, 80),
    "obb": (yolo.obb.OBBPredictor, 15),
}


@pytest.mark.parametrize("row", ULTRALYTICS)
def test_against_ultralytics(row):
    side, task, make = ULTRALYTICS[row]
    ours, theirs = make()
    (found,) = as_written(row, side)(ours, image_sizes=[PHOTO])
    tensors = [torch.as_tensor(each).clone() for each in theirs]
    step = predictor_step(
        *PREDICTORS[task], side, PHOTO, "YOLO26" in row, task=task, iou=0.45, retina_masks=True
    )
    with upstream():
        (result,) = step(tensors)
    if task == "segment":  # ultralytics drops a detection whose mask is empty.
        found = found[np.asarray(found.masks).any(axis=(1, 2))]
    if task != "obb":  # It also keeps the boxes that lie wholly in the padding, without area.
        result = result[(result.boxes.xywh[:, 2:] != 0).all(dim=1)]
    table = (result.obb if task == "obb" else result.boxes).data.numpy()
    assert_same(found, table[:, :-2], table[:, -2], table[:, -1])
    if task == "pose":
        np.testing.assert_allclose(found.keypoints, result.keypoints.data, atol=0.01)
    if task == "segment":
        masks = np.asarray(found.masks)
        assert (masks != result.masks.data.numpy()).sum() < (0.02 if "YOLO26" in row else 0.01) * masks.sum()
        encoded = coco_mask.encode(np.asfortranarray(masks.transpose(1, 2, 0), np.uint8))
        assert found.masks.rle() == [each | {"counts": each["counts"].decode()} for each in encoded]


def yolov5_logits(output):
    maps, first = [], 0
    for stride, anchors in zip((8, 16, 32), ANCHORS, strict=True):
        side = 640 // stride
        rows = output[:, first : (first := first + 3 * side**2)].reshape(1, 3, side, side, 85).astype("f8")
        rows[..., :2] = (rows[..., :2] / stride + 0.5 - np.dstack(np.mgrid[:side, :side][::-1])) / 2
        rows[..., 2:4] = np.sqrt(rows[..., 2:4] / np.reshape(anchors, (3, 1, 1, 2))) / 2
        rows = rows.clip(1e-9, 1 - 1e-9)
        maps.append(np.log(rows / (1 - rows)))
    return maps


def decoded_yolox(output):
    return np.dstack([real_tensors.load("yolox_nano_416")["decoded_cxcywh"], output[..., 4:]])


STORED = {
    "YOLOv5": ("yolov5n", None),
    "YOLOv5 cut for an NPU": ("yolov5n", yolov5_logits),
    "YOLOX": ("yolox_nano_416", None),
    "YOLOX with decoding": ("yolox_nano_416", decoded_yolox),
    "Face SSD": ("ssd_face_640x480", None),
    "Face SSD with `anchors`": ("ssd_face_640x480_raw", None),
}


@pytest.mark.parametrize("row", STORED)
def test_against_stored_detections(row):
    model, convert = real_tensors.BY_NAME[STORED[row][0]], STORED[row][1] or (lambda inputs: inputs)
    sizes, file = model.image_sizes(), real_tensors.load(model.file)
    found = as_written(row, model.head.input_size[0])(
        convert(model.inputs()), model.options("deploy"), image_sizes=sizes
    )[0]
    boxes, scores, classes = (
        file[f"deploy_{key}"][: file["deploy_counts"][0]] for key in ("boxes", "scores", "classes")
    )
    assert_same(found, boxes.clip(0, sizes[0][::-1] * 2), scores, classes, model.photo_tolerance)


def test_against_torchvision(monkeypatch):
    torch.manual_seed(0)
    ssd = torchvision.models.detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None, score_thresh=0.3
    ).eval()
    with torch.no_grad():
        images, _ = ssd.transform([torch.zeros(3, *PHOTO)])
        (anchors,) = ssd.anchor_generator(images, list(ssd.backbone(images.tensors).values()))
    outputs = {
        "bbox_regression": torch.randn(1, len(anchors), 4),
        "cls_logits": torch.randn(1, len(anchors), 91) * 1.2,
    }
    monkeypatch.setattr(
        torchvision.ops.boxes, "clip_boxes_to_image", lambda boxes, _: boxes
    )  # A listed difference.
    (theirs,) = ssd.transform.postprocess(
        ssd.postprocess_detections(outputs, [anchors], [(320, 320)]), [(320, 320)], [PHOTO]
    )
    inputs = {"boxes": outputs["bbox_regression"], "scores": outputs["cls_logits"], "anchors": anchors}
    postprocess = as_written("torchvision's SSD, with `anchors`", 320)
    (found,) = postprocess(inputs, score_threshold=0.3, iou_threshold=ssd.nms_thresh, image_sizes=[PHOTO])
    assert_same(found, theirs["boxes"].numpy().clip(0, PHOTO[::-1] * 2), theirs["scores"], theirs["labels"])


SIGMOID_ROW = "RT-DETR, D-FINE, Deformable and Conditional DETR"


@pytest.mark.parametrize(
    ("row", "file", "family", "top_k"),
    [
        ("DETR", "detr_r50", "Detr", None),
        (SIGMOID_ROW, "rtdetr_untrained", "RTDetr", 300),
        (SIGMOID_ROW, "rtdetr_untrained", "DeformableDetr", 100),
        (SIGMOID_ROW, "rtdetr_untrained", "ConditionalDetr", 100),
    ],
)
def test_against_transformers(row, file, family, top_k):
    outputs = {name: torch.tensor(real_tensors.load(file)[name][:1]) for name in ("logits", "pred_boxes")}
    processor = getattr(transformers, f"{family}ImageProcessor")()
    (theirs,) = processor.post_process_object_detection(SimpleNamespace(**outputs), 0.01, [PHOTO])
    (found,) = as_written(row, k=top_k)(outputs, score_threshold=0.01, image_sizes=[PHOTO])
    assert_same(found, theirs["boxes"].numpy().clip(0, PHOTO[::-1] * 2), theirs["scores"], theirs["labels"])
    assert Head.from_transformers(getattr(transformers, f"{family}Config")()).layout in TABLE[row][0]


DENSE_ROWS = ("YuNet", "RetinaFace", "CenterFace", "BlazeFace", "PicoDet")
FPN_ROWS = {"torchvision's FCOS": "fcos_resnet50_fpn", "torchvision's RetinaNet": "retinanet_resnet50_fpn"}


@pytest.mark.parametrize("row", DENSE_ROWS)
def test_against_stored_dense_detections(row):
    outputs, head, options = dense_models.call_of(row.lower())
    dense_models.check(as_written(row, size=head.input_size)(outputs, options), row.lower())


@pytest.mark.parametrize("row", FPN_ROWS)
def test_against_torchvisions_dense_heads(row, monkeypatch):
    """No stride above 32 divides this input, and torchvision then spaces its cells by other steps."""
    torch.manual_seed(0)
    size, build = (160, 224), getattr(torchvision.models.detection, FPN_ROWS[row])
    model = build(weights_backbone=None, num_classes=5, min_size=160, max_size=224, score_thresh=0.6).eval()
    outputs = {}

    def add_noise(_head, _features, given):
        outputs.update({name: torch.randn_like(each) for name, each in given.items()})
        outputs["bbox_regression"] = outputs["bbox_regression"].abs() / 2
        outputs["cls_logits"] = 2 * outputs["cls_logits"] - 3
        outputs["cls_logits"][0, -1] = torch.tensor([6, -9, -9, -9, -9])  # In the coarsest grid.
        outputs.get("bbox_ctrness", torch.zeros(1, 1))[0, -1] = 6
        return outputs

    model.head.register_forward_hook(add_noise)
    monkeypatch.setattr(torchvision.ops.boxes, "clip_boxes_to_image", lambda boxes, _: boxes)
    with torch.no_grad():
        (theirs,) = model([torch.zeros(3, *size)])
    rules = {
        "score_threshold": 0.6,
        "iou_threshold": model.nms_thresh,
        "max_detections": model.detections_per_img,
    }
    (found,) = as_written(row, size=size)(outputs, **rules)
    assert_same(found, theirs["boxes"].numpy(), theirs["scores"], theirs["labels"])


def test_no_row_goes_unchecked():
    generated = (
        "TFLite's SSD",
        "SCRFD",
        "NanoDet-Plus",
        "RTMDet",
        "EfficientDet",
    )  # See test_dense_heads.py.
    others = ("torchvision's SSD, with `anchors`", "DETR", "RF-DETR segmentation", SIGMOID_ROW)
    assert TABLE.keys() == {*ULTRALYTICS, *STORED, *DENSE_ROWS, *FPN_ROWS, *generated, *others}


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("yolov8n", {}),
        ("yolov8n-seg", {"mask_count": 32}),
        ("yolov8n-pose", {"keypoint_count": 17}),
        ("yolov8n-obb", {"box_format": "cxcywhr"}),
        ("yolov10n", {"layout": "end_to_end"}),
    ],
)
def test_the_heads_of_real_onnx_exports(name, fields, tmp_path, monkeypatch):
    from ultralytics import YOLO

    monkeypatch.chdir(tmp_path)
    model = YOLO(f"{name}.yaml")
    path = model.export(
        format="onnx", imgsz=(64, 96), simplify=False, **{"nms": False} if "layout" in fields else {}
    )
    names = {"class_names": list(model.names.values()), "class_count": len(model.names)}
    assert Head.from_onnx(path) == Head(**{"layout": "yolov8", "input_size": (64, 96)} | names | fields)
