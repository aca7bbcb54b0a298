"""Checks a `postprocess` call and plans it, without loading a back end."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array, on_host
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.head import Head, as_head
from boxsieve.heads.layouts import LAYOUTS
from boxsieve.heads.misreadings import check_photos, warn, warn_of_fractions
from boxsieve.heads.naming import named_arrays
from boxsieve.heads.photos import input_picture, photo_table
from boxsieve.heads.reading import read_head
from boxsieve.planning.cost import Cost, plan_cost
from boxsieve.planning.job import NO_LIMIT, BoxFormat, Job, LabelRule, Method, Overlap
from boxsieve.planning.options import Options, as_options
from boxsieve.planning.plan import Draft, Plan, Signature, Tensor, signature
from boxsieve.postprocessing.masks import draw_masks
from boxsieve.results.detections import Detections, from_fields
from boxsieve.results.fields import Sizes
from boxsieve.running.stages import Bound, Stages

# Both are made here as new C-ordered arrays, so planning needs only to know that they are present.
_PHOTOS = Tensor("photos", (0, 2, 3), (24, 12, 4), np.dtype(np.float32))
_ROW_NUMBERS = Tensor("row_numbers", (0,), (4,), np.dtype(np.int32))


_worst_cost = lru_cache(maxsize=512)(plan_cost)


class RowSubset(NamedTuple):
    """Says that the inputs hold only these rows, ascending, of the original `row_count`."""

    rows: NDArray[np.int32]
    row_count: int


class Request(NamedTuple):
    head: Head
    options: Options
    inputs: dict[str, Array]
    tables: dict[str, Array]  # "photos" and "row_numbers", where they apply
    full_row_count: int | None
    plan: Plan

    @property
    def cost(self) -> Cost:
        return _worst_cost(self.plan, None, self.mask_pixels)

    @property
    def mask_pixels(self) -> int:
        """Of the largest mask that it could draw."""
        if not self.head.mask_count:
            return 0
        photos = self.tables.get("photos")
        sizes = [self.head.input_size] if photos is None else photos[:, :, 2].tolist()
        return int(max((height * width for height, width in filter(None, sizes)), default=0))

    @property
    def attributes(self) -> dict[str, Any]:
        """What its result holds beside arrays and masks."""
        head, plan = self.head, self.plan
        attributes: dict[str, Any] = {} if head.class_names is None else {"class_names": head.class_names}
        if "photos" in self.tables:
            attributes["image_sizes"] = self.tables["photos"][:, ::-1, 2]
        elif size := input_picture(head, self.full_row_count or plan.row_count):
            attributes["image_sizes"] = (size,) * plan.image_count
        return attributes

    def bind(self, stages: Stages) -> Bound:
        plan, placed = self.plan, {}
        moved = False
        for name, array in self.inputs.items():
            placed[name] = stages.place(array)
            moved = moved or placed[name] is not array
        if moved:
            plan = self.plan_for(placed)
        for name, table in self.tables.items():
            placed[name] = stages.place_table(table)
        return plan, placed

    def run(self, stages: Stages) -> Detections:
        plan, placed = self.bind(stages)
        if plan.prototypes is None:
            return stages.detect(plan, placed, **self.attributes)
        found = stages.sieve(plan, placed)
        masks = draw_masks(stages, self.head, plan, placed["protos"], self.tables.get("photos"), found)
        return from_fields(found | {"masks": masks} | self.attributes)

    @property
    def doubt(self) -> str:
        """A warning, if the photos and the row count suggest another `input_size`."""
        photos = self.tables.get("photos")
        return (
            ""
            if photos is None
            else check_photos(self.head, self.full_row_count or self.plan.row_count, photos)
        )

    def warn_of_misreading(self, found: Detections) -> None:
        """For the caller's own process, where it gave `image_sizes`."""
        if doubt := self.doubt:
            warn(doubt)
        if all(map(on_host, self.inputs.values())):
            warn_of_fractions(self.head, self.tables["photos"], found.counts, found.boxes)

    def plan_for(self, inputs: Mapping[str, Array]) -> Plan:
        """The plan for copies of the inputs, whose strides or batch size may differ."""
        return _plan_for(self.head, self.options, inputs, "photos" in self.tables, self.full_row_count)


def prepare(
    inputs: Any,
    head: Head | str,
    options: Options | None,
    *,
    image_sizes: Any = None,
    row_subset: RowSubset | None = None,
) -> Request:
    head, options = as_head(head), as_options(options, {})
    arrays = named_arrays(inputs, head)
    full_row_count = None if row_subset is None else checks.integer("row_count", row_subset.row_count)
    plan = _plan_for(head, options, arrays, image_sizes is not None, full_row_count)
    tables: dict[str, Array] = {}
    if image_sizes is not None:
        tables["photos"] = photo_table(head, image_sizes, plan.image_count)
        check_photos(head, full_row_count or plan.row_count, tables["photos"])
    if row_subset is not None:
        tables["row_numbers"] = _row_numbers(row_subset, plan.row_count)
    return Request(head, options, arrays, tables, full_row_count, plan)


def _row_numbers(subset: RowSubset, row_count: int) -> NDArray[np.int32]:
    rows = np.asarray(subset.rows)
    if rows.shape != (row_count,) or not _ascend_below(rows, subset.row_count):
        raise InvalidInput(
            f"a prefiltered input of {row_count} rows needs as many row numbers, ascending and below "
            f"{subset.row_count}, got {checks.shown(rows)}"
        )
    return np.ascontiguousarray(rows, np.int32)


def _ascend_below(rows: NDArray[Any], end: int) -> bool:
    if not len(rows):
        return True
    return rows.item(0) >= 0 and rows.item(-1) < end and not np.count_nonzero(rows[1:] <= rows[:-1])


def _plan_for(
    head: Head, options: Options, inputs: Mapping[str, Array], has_photos: bool, full_row_count: int | None
) -> Plan:
    return _plan(head, options, has_photos, full_row_count, tuple(inputs), *map(signature, inputs.values()))


@lru_cache(maxsize=512)
def _plan(
    head: Head,
    options: Options,
    has_photos: bool,
    full_row_count: int | None,
    names: tuple[str, ...],
    *signatures: Signature,
) -> Plan:
    if head.mask_count and head.input_size is None and not has_photos:
        raise InvalidInput("masks need a size in pixels", cure="set ${input_size=(height, width)}")
    draft = Draft(full_row_count)
    read_head(draft, head, dict(zip(names, signatures, strict=True)))
    _read_filter(draft, head, options)
    _read_suppression(draft.job, head, options)
    if has_photos:
        draft.attach("photos", _PHOTOS, (0, 1, 2))
    if full_row_count is not None:
        draft.attach("row_numbers", _ROW_NUMBERS, (None, 0))
    job = draft.job
    sizes = Sizes(job.box_format == BoxFormat.CXCYWHR, job.extras.column_count, job.keypoint_count)
    return draft.finish(sizes.outputs(), options.max_detections, options.max_detections)


def _read_filter(draft: Draft, head: Head, options: Options) -> None:
    job = draft.job
    has_ids = job.label_rule == LabelRule.CLASS_ID
    class_count = head.class_count if has_ids else job.scores.column_count
    for name in ("score_threshold", "iou_threshold"):
        value = getattr(options, name)
        if isinstance(value, tuple):
            if (
                LAYOUTS[head.layout].background_last
                and len(value) + 1 == class_count
                and head.background_class in (None, len(value))
            ):
                value += (math.inf,)  # What has no threshold is never reported.
            if class_count not in (None, len(value)):
                raise InvalidInput(
                    f"must be one number, or one for each of the {class_count} classes, got {len(value)}",
                    field=name,
                )
            job.id_limit = min(job.id_limit, len(value))
        draft.set_threshold(name, value)

    if options.classes is not None:
        if class_count is not None and max(options.classes, default=0) >= class_count:
            raise checks.refuse("classes", f"among the head's {class_count} classes, from 0", options.classes)
        # No class is -1. It keeps an empty list from having no address, which would mean every class.
        draft.attach_table("wanted_classes", np.array([-1, *options.classes], np.int32))
    job.multi_label = options.multi_label
    job.trust_objectness = options.trust_objectness and job.objectness.column_count > 0


def _read_suppression(job: Job, head: Head, options: Options) -> None:
    job.method = Method[(options.method or LAYOUTS[head.layout].method).upper()]
    job.overlap = Overlap[options.overlap.upper()]
    if job.overlap == Overlap.DIOU and job.box_format == BoxFormat.CXCYWHR:
        raise InvalidInput(
            '"diou" is defined for upright boxes only', field="overlap", cure='use "iou" or "ios"'
        )
    if job.overlap == Overlap.PROBIOU and job.box_format != BoxFormat.CXCYWHR:
        raise InvalidInput(
            '"probiou" is for rotated boxes',
            field="overlap",
            cure='use "iou", or set ${box_format="cxcywhr"}',
        )
    job.class_agnostic = options.class_agnostic
    job.decay_rate = -1 / options.sigma
    job.max_per_class = NO_LIMIT if options.max_per_class is None else options.max_per_class
    job.max_candidates = NO_LIMIT if options.max_candidates is None else options.max_candidates
