"""Checks a `postprocess` call and plans it, without loading a back end."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import is_rotated
from boxsieve.heads.head import Head, as_head
from boxsieve.heads.naming import label, mask_input, named_outputs
from boxsieve.heads.photos import input_picture, photo_table
from boxsieve.heads.reading import read_head
from boxsieve.planning.cost import Cost, plan_cost
from boxsieve.planning.job import BoxFormat
from boxsieve.planning.options import Options
from boxsieve.planning.plan import Draft, Plan, Signature, Tensor, signature
from boxsieve.postprocessing.masks import draw_masks
from boxsieve.postprocessing.options import as_options, read_options
from boxsieve.results.detections import Detections, from_fields
from boxsieve.results.fields import Sizes
from boxsieve.running.inputs import as_array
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
        if self.plan.prototypes is None:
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
        masks = draw_masks(stages, self.head, plan, placed[plan.prototypes.name], self.tables, found)
        return from_fields(found | {"masks": masks} | self.attributes)

    def plan_for(self, inputs: Mapping[str, Array]) -> Plan:
        """The plan for copies of the inputs, whose strides or batch size may differ."""
        return _plan_for(self.head, self.options, inputs, "photos" in self.tables, self.full_row_count)


def named_arrays(inputs: Any, head: Head, take: Callable[[str, Any], Array] = as_array) -> dict[str, Array]:
    return {name: take(label(name), value) for name, value in named_outputs(inputs, head).items()}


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
    if not getattr(options, "masks", True):
        arrays.pop(mask_input(head) or "", None)
    full_row_count = None if row_subset is None else checks.integer("row_count", row_subset.row_count)
    plan = _plan_for(head, options, arrays, image_sizes is not None, full_row_count)
    tables: dict[str, Array] = {}
    if image_sizes is not None:
        tables["photos"] = photo_table(head, image_sizes, plan.image_count, full_row_count or plan.row_count)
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
    if getattr(options, "masks", True) and head.mask_count and "protos" not in names:
        problem = "needs the prototypes beside the detections"
        raise InvalidInput(problem, field="mask_count", cure="pass (output, protos), or set ${masks=False}")
    draft = Draft(full_row_count)
    read_head(draft, head, dict(zip(names, signatures, strict=True)), has_photos)
    read_options(draft, head, options)
    if has_photos:
        draft.attach("photos", _PHOTOS, (0, 1, 2))
        draft.job.drops_outside_photo = not is_rotated(head)  # Clipping would leave such a box no area.
    if full_row_count is not None:
        draft.attach("row_numbers", _ROW_NUMBERS, (None, 0))
    job = draft.job
    sizes = Sizes(job.box_format == BoxFormat.CXCYWHR, job.extras.column_count, job.keypoint_count)
    return draft.finish(sizes.outputs(), options.max_detections, options.max_detections)
