"""Makes an ultralytics model post-process with boxsieve: `model = accelerate(YOLO("yolo11n.pt"))`."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np
import torch
from ultralytics.engine.results import Results
from ultralytics.models import yolo
from ultralytics.utils import ops

from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.head import Head
from boxsieve.heads.naming import listed_outputs
from boxsieve.postprocessing.pipeline import postprocess
from boxsieve.results.detections import ImageDetections, copy_to_host
from boxsieve.results.masks import Masks

__all__ = ["accelerate"]

Model = TypeVar("Model")

_MOST_CANDIDATES = 30_000  # ultralytics' own cap, kept so that its metrics do not move.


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
    outputs: list[Any], args: Any, is_end_to_end: bool, head: dict[str, Any], sizes: Any, **options: Any
) -> list[ImageDetections]:
    """`head` has the fields that the task adds."""
    outputs = [each if each.device.type in ("cpu", "cuda") else each.cpu() for each in outputs]
    if is_end_to_end or outputs[0].shape[-1] == 6:
        head["layout"] = "end_to_end"
    elif args.task == "detect":
        head["class_count"] = outputs[0].shape[1] - 4
    if args.task == "obb":
        head["box_format"], options["overlap"] = "cxcywhr", "probiou"
    options |= {
        "score_threshold": args.conf,
        "max_detections": args.max_det,
        "max_candidates": _MOST_CANDIDATES,
    }
    return list(postprocess(outputs, _head(**head), image_sizes=sizes, **options))


@lru_cache(maxsize=64)
def _head(layout: str = "yolov8", **fields: Any) -> Head:
    return Head(layout, **fields)


def _outputs(preds: Any, count: int) -> list[Any]:
    return list(listed_outputs(preds).values())[:count]


def _table(image: ImageDetections, device: Any, *more: Any) -> Any:
    """Rows of box, score and class."""
    columns = image.boxes, image.scores[:, None], image.classes[:, None], *more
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
        outputs = _outputs(preds, 1 + (args.task == "segment"))
        head = {"class_count": len(names), "input_size": input_size}
        if args.task == "segment":
            head["mask_count"] = outputs[1].shape[1]
        elif args.task == "pose":
            head["keypoint_count"], head["keypoint_dims"] = self.model.kpt_shape
        # Unless they are asked for in the photo's pixels, ultralytics' masks are in the input's.
        in_input = args.task == "segment" and not args.retina_masks
        wanted = (
            None
            if args.classes is None
            else [each for each in np.ravel(args.classes).tolist() if 0 <= each < len(names)]
        )
        found = _detect(
            outputs,
            args,
            getattr(self.model, "end2end", False),
            head,
            None if in_input else [photo.shape[:2] for photo in orig_imgs],
            iou_threshold=kwargs.get("iou", args.iou),
            class_agnostic=args.agnostic_nms,
            classes=wanted,
        )
        results = []
        for image, photo, path in zip(found, orig_imgs, self.batch[0], strict=False):
            fields = self._fields(copy_to_host(image), outputs[0].device)
            if in_input:
                ops.scale_boxes(input_size, fields["boxes"][:, :4], photo.shape)
            results.append(Results(photo, path=path, names=names, **fields))
        return results

    def _fields(self, image: Any, device: Any) -> dict[str, Any]:
        """Those of `Results` that hold detections."""
        task, table = self.args.task, _table(image, device)
        if task == "pose":
            keypoints = image.keypoints[..., : self.model.kpt_shape[1]]
            return {"boxes": table, "keypoints": torch.from_numpy(keypoints).to(device)}
        if task == "segment" and len(table):
            masks, has_pixels = _dense(image.masks, device)
            if not all(has_pixels):  # ultralytics drops a detection whose mask is empty.
                table, (masks, _) = table[has_pixels], _dense(image.masks[has_pixels], device)
            return {"boxes": table, "masks": masks}
        return {"obb" if task == "obb" else "boxes": table}


class _DetectionValidator(yolo.detect.DetectionValidator):  # type: ignore[misc]
    """The other tasks' validators take their part from what this returns."""

    def postprocess(self, preds: Any) -> list[dict[str, Any]]:
        args, outputs = self.args, _outputs(preds, 1)
        options = {"iou_threshold": args.iou, "class_agnostic": args.single_cls or args.agnostic_nms}
        found = _detect(
            outputs, args, self.end2end, {"class_count": self.nc}, None, multi_label=True, **options
        )
        tables = []
        for image in map(copy_to_host, found):
            boxes, angles = np.split(image.boxes, [4], axis=1)
            tables.append(_table(replace(image, boxes=boxes), outputs[0].device, image.extras, angles))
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
