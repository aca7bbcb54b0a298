"""Makes an ultralytics model post-process with boxsieve: `model = accelerate(YOLO("yolo11n.pt"))`."""

import math
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np
import torch
import ultralytics
from ultralytics.engine.results import Results
from ultralytics.models import yolo
from ultralytics.utils import ops
from ultralytics.utils.checks import check_version

from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.head import Head
from boxsieve.heads.naming import listed_outputs
from boxsieve.postprocessing.masks import draw_stretched
from boxsieve.postprocessing.pipeline import postprocess
from boxsieve.results.detections import ImageDetections, Size, copy_to_host
from boxsieve.results.masks import Masks
from boxsieve.running.backends import stages_for
from boxsieve.running.inputs import as_array

__all__ = ["accelerate"]

Model = TypeVar("Model")

_MAX_CANDIDATES = 30_000  # ultralytics' own cap, kept so that its metrics do not move.
_PROTOTYPE_STRIDE = 4
_LEAST_VERSION = "8.4.190"  # Earlier ones map boxes to the photo, and cut masks, in other ways.

if not check_version(ultralytics.__version__, f">={_LEAST_VERSION}"):
    raise ImportError(
        f"boxsieve.ultralytics needs ultralytics {_LEAST_VERSION} or later, found {ultralytics.__version__}; "
        'pip install "boxsieve[ultralytics]" installs one'
    )


def accelerate(model: Model) -> Model:
    """From now on `model.predict`, `track` and `val` use boxsieve. Returns the same model.

    Raises:
        InvalidInput: It is not a YOLO model for detection, segmentation, poses or oriented boxes.
    """
    given: Any = model
    classes = getattr(given, "task_map", {}).get(getattr(given, "task", None), {})
    if not {classes.get("predictor"), classes.get("validator")} <= _OURS.keys():
        raise InvalidInput(
            "must be a YOLO model for detect, segment, pose or obb, got a "
            f"{type(model).__name__} for {getattr(model, 'task', 'no task')}",
            field="model",
        )
    given._smart_load, given.predictor = partial(_class_for, classes), None
    return model


def _class_for(classes: dict[str, type], role: str) -> type:
    return _OURS.get(classes[role], classes[role])


def _detect(
    output: Any, args: Any, is_end_to_end: bool, head: dict[str, Any], **options: Any
) -> list[ImageDetections]:
    """On the host, in the input's pixels. `head` has the fields that the task adds."""
    if is_end_to_end or output.shape[-1] == 6:
        head["layout"], options["method"] = "end_to_end", "none"  # ultralytics ignores its `iou` there.
        extra_count = output.shape[2] - 6
    else:
        if args.task == "detect":
            head["class_count"] = output.shape[1] - 4
        extra_count = output.shape[1] - 4 - head["class_count"]
    if args.task in ("segment", "pose") and "keypoint_count" not in head:
        head["extra_count"] = extra_count
    if args.task == "obb":
        head["box_format"], options["overlap"] = "cxcywhr", "probiou"
    options |= {
        "score_threshold": args.conf,
        "max_detections": args.max_det,
        "max_candidates": _MAX_CANDIDATES,
    }
    return list(map(copy_to_host, postprocess(_readable(output), _head(**head), **options)))


def _readable(tensor: Any) -> Any:
    return tensor if tensor.device.type in ("cpu", "cuda") else tensor.cpu()


@lru_cache(maxsize=64)
def _head(layout: str = "yolov8", **fields: Any) -> Head:
    return Head(layout, **fields)


def _outputs(preds: Any, count: int) -> list[Any]:
    return list(listed_outputs(preds).values())[:count]


def _table(boxes: Any, image: ImageDetections, device: Any, *more: Any) -> Any:
    """Rows of box, score and class."""
    columns = boxes, image.scores[:, None], image.classes[:, None], *more
    return torch.from_numpy(np.concatenate(columns, axis=1, dtype=np.float32)).to(device)


def _dense(masks: Masks, device: Any) -> tuple[Any, list[bool]]:
    """As uint8 [n, H, W], and whether each has a pixel. Only the crops travel to a device."""
    # NumPy's zeros are pages that nothing has touched, where torch writes to them all.
    on_cpu = device.type == "cpu"
    dense = (
        np.zeros(masks.shape, np.uint8)
        if on_cpu
        else torch.zeros(masks.shape, dtype=torch.uint8, device=device)
    )
    has_pixels = []
    for mask, (x, y, crop) in zip(dense, masks.crops(), strict=True):
        mask[y : y + crop.shape[0], x : x + crop.shape[1]] = (
            crop.view(np.uint8) if on_cpu else torch.from_numpy(crop)
        )
        has_pixels.append(bool(crop.any()))
    return torch.as_tensor(dense), has_pixels


class _Predicting:
    args: Any
    model: Any
    batch: Any

    def postprocess(self, preds: Any, img: Any, orig_imgs: Any, **kwargs: Any) -> Any:
        args, names, input_size = self.args, self.model.names, tuple(img.shape[2:])
        if getattr(self, "_feats", None) is not None:  # A tracker wants features by ultralytics' own indices.
            return super().postprocess(preds, img, orig_imgs, **kwargs)  # type: ignore[misc]
        if not isinstance(orig_imgs, list):
            orig_imgs = ops.convert_torch2numpy_batch(orig_imgs)[..., ::-1]
        has_masks = args.task == "segment"
        output, *prototypes = _outputs(preds, 1 + has_masks)
        head = {"class_count": len(names)}
        if args.task == "pose":
            head["keypoint_count"], head["keypoint_dims"] = self.model.kpt_shape
        wanted = (
            None
            if args.classes is None
            else [each for each in np.ravel(args.classes).tolist() if 0 <= each < len(names)]
        )
        found = _detect(
            output,
            args,
            getattr(self.model, "end2end", False),
            head,
            iou_threshold=kwargs.get("iou", args.iou),
            class_agnostic=args.agnostic_nms,
            classes=wanted,
        )
        results = []
        for at, (image, photo, path) in enumerate(zip(found, orig_imgs, self.batch[0], strict=False)):
            # By ultralytics' own mapping, which also keeps a box that lies in the padding.
            boxes, is_rotated = image.boxes.copy(), args.task == "obb"
            ops.scale_boxes(input_size, boxes[:, :4], photo.shape, xywh=is_rotated)
            fields = {"obb" if is_rotated else "boxes": _table(boxes, image, output.device)}
            if args.task == "pose":
                keypoints = ops.scale_coords(
                    input_size, image.keypoints[..., : head["keypoint_dims"]], photo.shape
                )
                fields["keypoints"] = torch.from_numpy(keypoints).to(output.device)
            elif has_masks and len(image):
                cells, coefficients = _readable(prototypes[0][at : at + 1]), image.extras[None]
                if args.retina_masks:
                    masks = _draw(
                        *_without_padding(cells, coefficients, photo.shape[:2]), boxes, photo.shape[:2]
                    )
                else:
                    masks = _draw(cells, coefficients, image.boxes, input_size)
                fields = _with_masks(fields["boxes"], masks)
            results.append(Results(photo, path=path, names=names, **fields))
        return results


def _draw(logits: Any, coefficients: Any, boxes: Any, size: Size) -> Masks:
    cells = as_array("prototypes", logits)
    with stages_for([cells], None, originals=(logits,)) as stages:
        # ultralytics keeps a pixel whose first corner is in the box, where we go by its centre.
        return draw_stretched(stages, cells, coefficients, boxes.astype(np.float64) + 0.5, size)


def _with_masks(table: Any, masks: Masks) -> dict[str, Any]:
    dense, has_pixels = _dense(masks, table.device)
    if not all(has_pixels):  # ultralytics drops a detection whose mask is empty.
        table, (dense, _) = table[has_pixels], _dense(masks[has_pixels], table.device)
    return {"boxes": table, "masks": dense}


def _without_padding(logits: Any, coefficients: Any, photo_size: Size) -> tuple[Any, Any]:
    """The cells that ultralytics stretches over a photo, and their coefficients if they still need any.

    Where the letterbox's edge is inside a cell, it first enlarges the masks until the edge is between cells.
    """
    sides = [_PROTOTYPE_STRIDE * side for side in logits.shape[2:]]
    gain = min(side / photo_side for side, photo_side in zip(sides, photo_size, strict=True))
    height, width = (max(round(side * gain), 1) for side in photo_size)
    top, left = (sides[0] - height) // 2, (sides[1] - width) // 2
    step = math.gcd(_PROTOTYPE_STRIDE, top, left, height, width)
    if step < _PROTOTYPE_STRIDE:
        weights = torch.from_numpy(coefficients).to(logits.device)
        masks = (weights @ logits.float().flatten(2)).unflatten(2, logits.shape[2:])
        logits = torch.nn.functional.interpolate(
            masks, scale_factor=_PROTOTYPE_STRIDE // step, mode="bilinear"
        )
        coefficients = None
    return logits[
        ..., top // step : (top + height) // step, left // step : (left + width) // step
    ], coefficients


class _DetectionValidator(yolo.detect.DetectionValidator):  # type: ignore[misc]
    """The other tasks' validators take their part from what this returns."""

    def postprocess(self, preds: Any) -> list[dict[str, Any]]:
        args, (output,) = self.args, _outputs(preds, 1)
        options = {"iou_threshold": args.iou, "class_agnostic": args.single_cls or args.agnostic_nms}
        found = _detect(output, args, self.end2end, {"class_count": self.nc}, multi_label=True, **options)
        tables = []
        for image in found:
            boxes, angles = np.split(image.boxes, [4], axis=1)
            tables.append(_table(boxes, image, output.device, image.extras, angles))
        return [
            {"bboxes": each[:, :4], "conf": each[:, 4], "cls": each[:, 5], "extra": each[:, 6:]}
            for each in tables
        ]


def _subclass(theirs: type, *bases: type) -> type:
    """Under a name in this module, where pickle looks for it."""
    ours = globals()[theirs.__name__] = type(theirs.__name__, bases, {"__module__": __name__})
    return ours


_PREDICTORS = (
    yolo.detect.DetectionPredictor,
    yolo.segment.SegmentationPredictor,
    yolo.pose.PosePredictor,
    yolo.obb.OBBPredictor,
)
_VALIDATORS = (yolo.segment.SegmentationValidator, yolo.pose.PoseValidator, yolo.obb.OBBValidator)
_OURS: dict[Any, type] = {
    **{theirs: _subclass(theirs, _Predicting, theirs) for theirs in _PREDICTORS},
    **{theirs: _subclass(theirs, theirs, _DetectionValidator) for theirs in _VALIDATORS},
    yolo.detect.DetectionValidator: _DetectionValidator,
}
