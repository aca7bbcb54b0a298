"""`merge`: one image's detections from those of several tiles or models."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from boxsieve import checks
from boxsieve.arrays import as_array, to_host
from boxsieve.backends import stages_for
from boxsieve.detections import PADDING, Array, Detections, ImageDetections
from boxsieve.errors import InvalidInput
from boxsieve.job import BoxFormat, LabelRule, Method, Overlap
from boxsieve.joining import Source
from boxsieve.limits import check_result_size
from boxsieve.plan import Draft, Plan, Tensor, signature
from boxsieve.request import detection_outputs

METHODS = ("greedy", "enclose", "fuse")
OVERLAPS = ("iou", "ios")

# The fields that a merge reads, with their dtypes and their ranks in a batch.
_FIELDS = {
    "counts": (np.int32, 1),
    "invalid_counts": (np.int32, 1),
    "truncated": (np.bool_, 1),
    "boxes": (np.float32, 3),
    "scores": (np.float32, 2),
    "classes": (np.int32, 2),
    "keypoints": (np.float32, 4),
    "extras": (np.float32, 3),
}

Part = dict[str, Array]


def merge(
    parts: Iterable[Detections | ImageDetections],
    *,
    offsets: Any = None,
    weights: Any = None,
    method: str = "greedy",
    overlap: str = "iou",
    threshold: float = 0.5,
    class_agnostic: bool = False,
    device: str | None = None,
) -> Detections:
    """Join the detections of several tiles or models into one image's.

    Args:
        parts: Results of `postprocess`. Each image of each part is a source.
        offsets: Each source's (x, y), added to its boxes and keypoints.
        weights: Each source's positive weight, which multiplies its scores.
        method: What becomes of a box that overlaps a better one of its class by more than `threshold`.
            "greedy" drops it. "enclose" grows the best such box to hold it. "fuse" is weighted box fusion.
        overlap: "iou", or "ios" (intersection over the smaller box), which suits boxes cut by a tile's edge.
        class_agnostic: Boxes of different classes merge too.
        device: As in `postprocess`.

    Returns:
        A batch of one image. `indices` count through the sources' detections in order, without padding.
        Classes, keypoints and extras are those of each group's best box.
    """
    checked = _checked_parts(parts)
    sources = _sources(checked, offsets, weights)
    draft = Draft()
    job = draft.job
    job.method = Method[checks.choice("method", method, METHODS).upper()]
    job.overlap = Overlap[checks.choice("overlap", overlap, OVERLAPS).upper()]
    job.iou_threshold = checks.number("threshold", threshold, 0, 1)
    job.class_agnostic = checks.flag("class_agnostic", class_agnostic)
    if sources[0].boxes.shape[1] == 5:
        job.box_format = BoxFormat.CXCYWHR
        if job.method != Method.GREEDY:
            raise checks.refuse("method", '"greedy" for rotated boxes', method)
    table_bytes = 4 * sources[0].column_count * sum(len(source.scores) for source in sources)
    check_result_size(table_bytes, table_bytes)

    with stages_for([array for part in checked for array in part.values()], device, originals=()) as stages:
        table = stages.join_sources(sources)
        merged = stages.sieve(_plan(draft, table, sources), {"table": table})
        # What a source lost stays on record.
        invalid_count = sum(int(to_host(each["invalid_counts"]).sum()) for each in (merged, *checked))
        truncated = any(to_host(part["truncated"]).any() for part in checked)
        merged["invalid_counts"] = stages.deliver(
            stages.place(np.int32([min(invalid_count, checks.INT32_MAX)]))
        )
        merged["truncated"] = stages.deliver(stages.place(np.array([truncated])))
    merged["extras"] = merged["extras"][..., sources[0].keypoints.shape[1] :]
    return Detections(**merged)


def _checked_parts(parts: Any) -> list[Part]:
    if isinstance(parts, Detections | ImageDetections):
        parts = [parts]
    if not isinstance(parts, Iterable):
        raise checks.refuse("parts", "a list of Detections", parts)
    checked = [_checked_part(f"parts[{position}]", part) for position, part in enumerate(parts)]
    if not any(len(part["counts"]) for part in checked):
        raise InvalidInput("parts must hold at least one image, got none")
    for position, part in enumerate(checked):
        for field in ("boxes", "keypoints", "extras"):
            shape, wanted = part[field].shape[2:], checked[0][field].shape[2:]
            if shape != wanted:
                raise InvalidInput(
                    f"parts[{position}].{field} has entries of shape {list(shape)}, but those of parts[0] "
                    f"are {list(wanted)}; merge only results of the same kind of head"
                )
    return checked


def as_batch(part: Detections | ImageDetections) -> Detections:
    if isinstance(part, Detections):
        return part
    return Detections(
        counts=np.int32([len(part)]),
        valid_counts=np.int32([part.valid_count]),
        invalid_counts=np.int32([part.invalid_count]),
        truncated=np.array([part.truncated]),
        **{field: getattr(part, field)[None] for field in PADDING},
    )


def _checked_part(name: str, part: Any) -> Part:
    if not isinstance(part, Detections | ImageDetections):
        raise checks.refuse(name, "a boxsieve.Detections", part)
    batch = as_batch(part)
    arrays = {field: as_array(name, getattr(batch, field)) for field in _FIELDS}
    leading = arrays["scores"].shape
    for field, (dtype, rank) in _FIELDS.items():
        array = arrays[field]
        if array.dtype != dtype or array.ndim != rank or array.shape[:2] != leading[:rank]:
            raise InvalidInput(
                f"{name}.{field} must be {np.dtype(dtype)} of rank {rank}, to match scores {list(leading)}, "
                f"got {array.dtype} {list(array.shape)}"
            )
    if arrays["boxes"].shape[2] not in (4, 5) or arrays["keypoints"].shape[3] != 3:
        raise InvalidInput(f"{name} must have boxes [B, M, 4 or 5] and keypoints [B, M, K, 3]")
    return arrays


def _per_source(name: str, values: Any, source_count: int, entry: str) -> Any:
    if not checks.is_sequence(values) or len(values) != source_count:
        raise checks.refuse(name, f"{entry} for each of the {source_count} images in parts", values)
    return values.tolist() if isinstance(values, np.ndarray) else values


def _offset(name: str, value: Any) -> tuple[float, float]:
    if not checks.is_sequence(value) or len(value) != 2:
        raise checks.refuse(name, "a pair (x, y)", value)
    x, y = checks.each(name, value, partial(checks.number, low=-1e30, high=1e30))
    return x + 0.0, y + 0.0  # Without -0.0 here no corner is -0.0, so enclosing boxes has one answer.


def _sources(parts: Sequence[Part], offsets: Any, weights: Any) -> list[Source]:
    count = sum(len(part["counts"]) for part in parts)
    shifts, factors = ((0.0, 0.0),) * count, (1.0,) * count
    if offsets is not None:
        shifts = checks.each("offsets", _per_source("offsets", offsets, count, "an (x, y)"), _offset)
    if weights is not None:
        factors = checks.each("weights", _per_source("weights", weights, count, "a number"), checks.positive)

    sources: list[Source] = []
    for position, part in enumerate(parts):
        image_count, width, keypoint_count, _ = part["keypoints"].shape
        keypoints = part["keypoints"].reshape(image_count, width, 3 * keypoint_count)
        batch = (part["boxes"], part["scores"], part["classes"], keypoints, part["extras"])
        for image, size in enumerate(to_host(part["counts"]).tolist()):
            if not 0 <= size <= width:
                raise checks.refuse(f"parts[{position}].counts[{image}]", f"from 0 to {width}", size)
            arrays = [array[image, :size] for array in batch]
            sources.append(Source._make((*arrays, *shifts[len(sources)], factors[len(sources)])))
    return sources


def _plan(draft: Draft, table: Array, sources: Sequence[Source]) -> Plan:
    tensor, axes = Tensor("table", *signature(table)), (None, 0, 1)
    box_width = sources[0].boxes.shape[1]
    draft.set_extent(1, len(table), 1)
    draft.attach("boxes", tensor, axes, 0, 4)
    draft.attach("scores", tensor, axes, box_width, 1)
    draft.attach("ids", tensor._replace(dtype=np.dtype(np.int32)), axes, box_width + 1, 1)
    draft.attach("extras", tensor, axes, box_width + 2, table.shape[1] - box_width - 2)
    job = draft.job
    job.label_rule, job.angle_offset = LabelRule.EXACT, 4 * table.itemsize
    job.keypoint_count = sources[0].keypoints.shape[1] // 3
    job.source_count, job.total_weight = len(sources), math.fsum(source.weight for source in sources)
    return draft.finish(detection_outputs(job), None, None)
