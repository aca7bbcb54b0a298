"""What `merge` takes as a part, checked and turned into a batch's arrays."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array, is_float, to_host
from boxsieve.basics.errors import InvalidInput
from boxsieve.merging.masks import from_dense
from boxsieve.results import geometry
from boxsieve.results.detections import Detections, ImageDetections, as_batch
from boxsieve.results.fields import FIELDS, PER_DETECTION, PER_IMAGE, Sizes
from boxsieve.results.masks import Masks
from boxsieve.running.inputs import as_array
from boxsieve.running.packing import unpack_as_one_image

_MAX_PARTS = 10_000


def checked_parts(parts: Any) -> list[Detections]:
    if isinstance(parts, Detections | ImageDetections) or _is_supervisions(parts):
        parts = [parts]
    if not isinstance(parts, Iterable):
        raise checks.refuse("parts", "a list of Detections", parts)
    given = list(islice(parts, _MAX_PARTS + 1))
    _check_part_count(len(given))
    checked = [_checked_part(f"parts[{position}]", part) for position, part in enumerate(given)]
    if not any(map(len, checked)):
        raise InvalidInput("parts must hold at least one image, got none")
    return _all_alike(checked)


def unpacked_parts(messages: Sequence[Any]) -> tuple[list[Detections], Array]:
    """Each message as one image, and the number of detections in each source."""
    _check_part_count(len(messages))
    counts = [count for message in messages for count in message.counts]
    if min(counts, default=-1) < 0:
        raise checks.refuse("the counts of parts", "0 or more, for at least one image", counts)
    parts = [unpack_as_one_image(f"parts[{position}]", each) for position, each in enumerate(messages)]
    return _all_alike(parts), np.array(counts, np.int32)


def _check_part_count(count: int) -> None:
    if count > _MAX_PARTS:
        raise InvalidInput(
            f"must be at most {_MAX_PARTS:,}, got more",
            field="parts",
            cure="post-process tiles in batches, since a batch is one part, or merge in stages",
        )


def _all_alike(parts: list[Detections]) -> list[Detections]:
    """A part that found nothing cannot say what it would have held, so it takes the others' shapes."""
    model = next((part for part in parts if part.scores.size), parts[0])
    return [_alike(f"parts[{position}]", part, model) for position, part in enumerate(parts)]


def _alike(name: str, part: Detections, model: Detections) -> Detections:
    shapes = {field.name: getattr(model, field.name).shape[2:] for field in PER_DETECTION}
    if not part.scores.size:
        empty: dict[str, Any] = {
            f.name: np.empty((*part.scores.shape, *shapes[f.name]), f.dtype) for f in PER_DETECTION
        }
        nothing = Masks((0, 0), np.empty((0, 4), np.int32), np.empty(0, np.uint8))
        masks = None if model.masks is None else part.masks or (nothing,) * len(part)
        part = replace(part, **empty, masks=masks)
    cure = "merge only results of the same kind of head"
    for field, wanted in shapes.items():
        if (shape := getattr(part, field).shape[2:]) != wanted:
            problem = (
                f"{name}.{field} has entries of shape {list(shape)}, but another part's are {list(wanted)}"
            )
            raise InvalidInput(problem, cure=cure)
    if (part.masks is None) != (model.masks is None):
        raise InvalidInput(f"{name} differs from another part in having masks", cure=cure)
    return part


def _is_supervisions(part: Any) -> bool:
    return isinstance(part, getattr(sys.modules.get("supervision"), "Detections", ()))


def _checked_part(name: str, part: Any) -> Detections:
    if _is_supervisions(part):
        part = _from_supervision(name, part)
    elif isinstance(part, tuple | list) and len(part) == 3:
        part = _from_arrays(name, *part)
    if not isinstance(part, Detections | ImageDetections):
        raise checks.refuse(
            name, "a boxsieve.Detections, a supervision.Detections or (boxes, scores, classes)", part
        )
    batch = part if isinstance(part, Detections) else as_batch(part)
    arrays = {field.name: as_array(name, getattr(batch, field.name)) for field in FIELDS}
    leading = arrays["scores"].shape
    for field in FIELDS:
        array, rank = arrays[field.name], 1 if field in PER_IMAGE else 2 + len(field.entry)
        if array.dtype != field.dtype or array.ndim != rank or array.shape[:2] != leading[:rank]:
            raise InvalidInput(
                f"{name}.{field.name} must be {field.dtype} of rank {rank}, to match scores {list(leading)}, "
                f"got {array.dtype} {list(array.shape)}"
            )
    sizes = Sizes.of(arrays)
    if any(arrays[field.name].shape[2:] != sizes.entry(field) for field in PER_DETECTION):
        raise InvalidInput(f"{name} must have boxes [B, M, 4 or 5] and keypoints [B, M, K, 3]")
    if batch.masks is not None and list(map(len, batch.masks)) != to_host(arrays["counts"]).tolist():
        raise InvalidInput(f"{name}.masks must have a mask for each detection")
    return Detections(
        **arrays, masks=batch.masks, class_names=batch.class_names, image_sizes=batch.image_sizes
    )


def _from_arrays(name: str, *given: Any) -> ImageDetections:
    boxes, scores, classes = (to_host(as_array(name, each)) for each in given)
    count = scores.size
    if not boxes.size:
        boxes = boxes.reshape(0, 4)
    if boxes.shape not in ((count, 4), (count, 5)) or scores.shape != (count,) or classes.shape != (count,):
        shapes = ", ".join(str(list(each.shape)) for each in (boxes, scores, classes))
        raise InvalidInput(f"{name} must be boxes [n, 4 or 5], scores [n] and classes [n], got {shapes}")
    if any(each.dtype.kind not in "iuf" and not is_float(each.dtype) for each in (boxes, scores, classes)):
        raise InvalidInput(f"{name} must hold numbers, got {boxes.dtype}, {scores.dtype} and {classes.dtype}")
    with np.errstate(invalid="ignore", over="ignore"):
        boxes, scores, labels = boxes.astype(np.float32), scores.astype(np.float32), classes.astype(np.int32)
    if (labels != classes).any():
        raise checks.refuse(
            f"the classes of {name}", "integers of 32 bits", classes[labels != classes][0].item()
        )
    return ImageDetections(
        boxes=boxes,
        scores=scores,
        classes=labels,
        indices=np.arange(count, dtype=np.int32),
        extras=np.empty((count, 0), np.float32),
        keypoints=np.empty((count, 0, 3), np.float32),
        valid_count=count,
        invalid_count=0,
        truncated=False,
    )


def _from_supervision(name: str, part: Any) -> ImageDetections:
    count, data = len(part), part.data
    if part.confidence is None and count:
        raise InvalidInput(f"{name} has no confidence to rank its boxes by", cure="give it one")
    boxes = geometry.from_corners(data["xyxyxyxy"]) if "xyxyxyxy" in data else part.xyxy
    scores, classes = (np.zeros(count) if each is None else each for each in (part.confidence, part.class_id))
    image = _from_arrays(name, boxes, scores, classes)
    names = dict(zip(image.classes.tolist(), map(str, data.get("class_name", ())), strict=False))
    return replace(
        image,
        keypoints=np.asarray(data.get("keypoints", image.keypoints), np.float32),
        masks=None if part.mask is None else from_dense(np.asarray(part.mask)),
        class_names=names or None,
    )
