"""`merge`: one image's detections from those of several tiles or models."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array, to_host
from boxsieve.basics.contradictions import check_counts
from boxsieve.basics.errors import InvalidInput
from boxsieve.merging.classes import match_by_name
from boxsieve.merging.masks import joined_masks, united_masks
from boxsieve.merging.parts import checked_parts, unpacked_parts
from boxsieve.planning.cost import Cost, plan_cost
from boxsieve.planning.job import BoxFormat, LabelRule, Method, Overlap
from boxsieve.planning.plan import Draft, Plan, Tensor
from boxsieve.planning.source_table import Part, Sources
from boxsieve.results.detections import Detections
from boxsieve.results.fields import FIELDS, Sizes
from boxsieve.results.masks import Masks, byte_counts
from boxsieve.running.backends import refuse_capture, stages_for
from boxsieve.running.stages import Stages, run_plan

METHODS = ("greedy", "enclose", "fuse")
OVERLAPS = ("iou", "ios")

_LARGEST = 1e30  # Of an offset or a weight, so that it stays finite as a float32.
# What handling each of these takes, in the units of `Cost.work`.
_PART_WORK, _SOURCE_WORK, _MASK_WORK = 50_000, 5_000, 20_000


class MergeRules(NamedTuple):
    method: str
    overlap: str
    threshold: float
    class_agnostic: bool
    bounded_scores: bool


class MergeRequest(NamedTuple):
    batches: list[Detections]
    sources: Sources
    rules: MergeRules
    masks: list[Masks]  # each source's, or none
    attributes: dict[str, Any]  # the result's class_names and image_sizes

    @property
    def cost(self) -> Cost:
        cost, counts = plan_cost(_plan(self)), self.sources.counts
        work = _PART_WORK * len(self.batches) + _SOURCE_WORK * len(counts)
        return cost._replace(work=cost.work + work + _MASK_WORK * sum(map(len, self.masks)))

    def measure_cost(self, stages: Stages) -> Cost:
        return self.cost  # Every box is a candidate.

    def run(self, stages: Stages) -> Detections:
        batches, sources, rules, masks, attributes = self
        table_bytes = 4 * math.prod(sources.table_shape)
        stages.control.check_result_size(table_bytes, table_bytes)
        table = stages.join_sources(sources)
        unites_masks = bool(masks) and rules.method == "enclose"
        valid = _valid_rows(to_host(stages.deliver(table))) if unites_masks else None
        merged = run_plan(stages, _plan(self), {"table": table})
        # What a source lost stays on record.
        invalid_count = sum(
            int(to_host(each).sum())
            for each in (merged["invalid_counts"], *(batch.invalid_counts for batch in batches))
        )
        losses = {
            "invalid_counts": np.array([min(invalid_count, checks.INT32_MAX)], np.int32),
            "truncated": np.array([any(to_host(batch.truncated).any() for batch in batches)]),
        }
        merged |= {name: stages.deliver(stages.place(array)) for name, array in losses.items()}
        extras = merged["extras"][..., sources.widths[4] :]
        merged["extras"] = extras if stages.resident else extras.copy()  # Packing needs dense arrays.
        if masks:
            every, kept = joined_masks(masks, sources.placements[:, :2]), to_host(merged["indices"][0])
            if valid is None:
                byte_count = int(byte_counts(every.packed()[0][kept]).sum())
                stages.control.check_result_size(byte_count, byte_count)
                merged["masks"] = (every[kept],)
            else:
                leaders = to_host(stages.deliver(table)).view(np.int32)[:, 0].copy()  # See common/merge.h.
                leaders[~valid], leaders[kept] = -1, kept
                merged["masks"] = (united_masks(every, leaders, kept, stages.control),)
        return Detections(**merged, **attributes)


def merge(
    parts: Iterable[Any],
    *,
    offsets: Any = None,
    weights: Any = None,
    method: str = "greedy",
    overlap: str = "iou",
    threshold: float = 0.5,
    class_agnostic: bool = False,
    bounded_scores: bool = True,
    device: str | None = None,
) -> Detections:
    """Join the detections of several tiles or models into one image's.

    Args:
        parts: Results of `postprocess`, `supervision.Detections`, or (boxes, scores, classes) of one image.
            There may be 10,000. Each image of each part is a source.
        offsets: Each source's (x, y), added to its boxes and keypoints.
        weights: Each source's positive weight, which multiplies its scores.
        method: What becomes of a box that overlaps a better one of its class by more than `threshold`.
            "greedy" drops it. "enclose" grows the best such box to hold it. "fuse" is weighted box fusion.
        overlap: "iou", or "ios" (intersection over the smaller box), which suits boxes cut by a tile's edge.
        class_agnostic: Boxes of different classes merge too.
        bounded_scores: Weights decide rank and fused positions, but no reported score is above the best
            that the box's members had before weighting. With False, weights can push a score past 1.
        device: As in `postprocess`.

    Returns:
        A batch of one image. `indices` count through the sources' detections in order, without padding.
        Classes, keypoints and extras are those of each group's best box. So are masks, but "enclose" gives
        their union. Classes with names are matched by name, and the result has every part's names.
    """
    request = prepare_merge(
        parts, offsets, weights, method, overlap, threshold, class_agnostic, bounded_scores
    )
    arrays = [getattr(batch, field.name) for batch in request.batches for field in FIELDS]
    with stages_for(arrays, device, originals=()) as stages:
        return request.run(stages)


def prepare_merge(
    parts: Any,
    offsets: Any,
    weights: Any,
    method: str = "greedy",
    overlap: str = "iou",
    threshold: float = 0.5,
    class_agnostic: bool = False,
    bounded_scores: bool = True,
    *,
    packed: bool = False,
) -> MergeRequest:
    """Checks a call. With `packed`, the parts are messages, as `packing` describes them."""
    batches, source_counts = unpacked_parts(parts) if packed else (checked_parts(parts), None)
    batches, class_names = match_by_name(batches)
    sources = _sources(batches, offsets, weights, source_counts)
    rules = MergeRules(
        checks.choice("method", method, METHODS),
        checks.choice("overlap", overlap, OVERLAPS),
        checks.number("threshold", threshold, 0, 1),
        checks.flag("class_agnostic", class_agnostic),
        checks.flag("bounded_scores", bounded_scores),
    )
    masks = [each for batch in batches for each in batch.masks or ()]
    if masks and len(masks) != len(sources.counts):
        raise InvalidInput("parts must have masks for every image, or for none")
    if Sizes.of(vars(batches[0])).rotated and rules.method != "greedy":
        raise checks.refuse("method", '"greedy" for rotated boxes', rules.method)
    if masks and rules.method == "fuse":
        rule = '"greedy" or "enclose" for masks, which cannot follow a box that moves'
        raise checks.refuse("method", rule, method, "or drop them with dataclasses.replace(part, masks=None)")
    attributes = {"class_names": class_names, "image_sizes": _common_size(batches, sources, offsets)}
    return MergeRequest(batches, sources, rules, masks, attributes)


def _common_size(batches: Sequence[Detections], sources: Sources, offsets: Any) -> list[Any] | None:
    """The result's `image_sizes`. Tiles do not tell how large their photo is."""
    sizes = sorted({size for batch in batches for size in (batch.image_sizes or ())[:1]})
    if offsets is None and len(stated := list(filter(all, sizes))) > 1:
        raise InvalidInput(
            f"are in the pixels of different pictures, of sizes {stated[0]} and {stated[1]}",
            field="parts",
            cure="post-process each with the photo's $image_sizes, or give the $offsets of tiles",
        )
    return None if sources.placements[:, :2].any() else sizes[-1:] or None


def _valid_rows(table: Array) -> Array:
    """Which rows of upright boxes are candidates."""
    return np.isfinite(table[:, :4]).all(axis=1) & (table[:, 4] > -np.inf)


def _per_source(name: str, values: Any, shape: tuple[int, ...], entry: str, low: float) -> Array:
    rule = f"{entry} for each of the {shape[0]} images in parts"
    try:
        array = np.asarray(values)
    except (TypeError, ValueError):
        raise checks.refuse(name, rule, values) from None
    if array.shape != shape or array.dtype.kind not in "iuf":
        raise checks.refuse(name, rule, values)
    array = array.astype(np.float64)
    for position in np.argwhere(~((low <= array) & (array <= _LARGEST)))[:1]:
        where = "".join(f"[{index}]" for index in position)
        raise checks.refuse(
            f"{name}{where}", f"a number from {low:g} to {_LARGEST:g}", array[*position].item()
        )
    return array


def _sources(batches: Sequence[Detections], offsets: Any, weights: Any, counts: Array | None) -> Sources:
    parts = [_part(f"parts[{position}]", batch) for position, batch in enumerate(batches)]
    if counts is None:
        counts = np.concatenate([part.counts for part in parts])
    placements = np.tile(np.array([0, 0, 1], np.float32), (len(counts), 1))
    if offsets is not None:
        placements[:, :2] = _per_source("offsets", offsets, (len(counts), 2), "an (x, y)", -_LARGEST)
    if weights is not None:
        placements[:, 2] = _per_source("weights", weights, (len(counts),), "a number", 1 / _LARGEST)
    # Without an offset of -0.0 no corner is -0.0, so enclosing boxes has one answer.
    return Sources(parts, counts, placements + 0)


def _part(name: str, batch: Detections) -> Part:
    image_count, width, keypoint_count, _ = batch.keypoints.shape
    refuse_capture(batch.counts)
    counts = to_host(batch.counts)
    check_counts(counts.tolist())
    for image, count in enumerate(counts.tolist()):
        if not 0 <= count <= width:
            raise checks.refuse(f"{name}.counts[{image}]", f"from 0 to {width}", count)
    keypoints = batch.keypoints.reshape(image_count, width, 3 * keypoint_count)
    scores, classes = batch.scores[..., None], batch.classes[..., None]
    return Part(counts, (batch.boxes, scores, classes, scores, keypoints, batch.extras))


def _plan(request: MergeRequest) -> Plan:
    batches, sources, rules, *_ = request
    sizes = Sizes.of(vars(batches[0]))
    draft = Draft()
    row_count, column_count = sources.table_shape
    tensor = Tensor("table", (row_count, column_count), (4 * column_count, 4), np.dtype(np.float32))
    axes = (None, 0, 1)
    box_width, _, _, _, keypoint_width, extra_count = sources.widths
    draft.set_extent(1, row_count, 1)
    draft.attach("boxes", tensor, axes, 0, 4)
    draft.attach("scores", tensor, axes, box_width, 1)
    draft.attach("ids", tensor._replace(dtype=np.dtype(np.int32)), axes, box_width + 1, 1)
    draft.attach("extras", tensor, axes, box_width + 3, keypoint_width + extra_count)
    if rules.bounded_scores:
        draft.attach("score_bounds", tensor, axes, box_width + 2, 1)
    job = draft.job
    job.method, job.overlap = Method[rules.method.upper()], Overlap[rules.overlap.upper()]
    job.iou_threshold, job.class_agnostic = rules.threshold, rules.class_agnostic
    job.box_format = BoxFormat.CXCYWHR if sizes.rotated else BoxFormat.XYXY
    job.label_rule, job.angle_offset = LabelRule.EXACT, 4 * tensor.dtype.itemsize
    job.keypoint_count = sizes.keypoint_count
    job.source_count, job.total_weight = len(sources.counts), math.fsum(sources.placements[:, 2].tolist())
    return draft.finish(sizes._replace(extra_count=job.extras.column_count).outputs(), None, None)
