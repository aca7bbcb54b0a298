"""A `postprocess` call without its inputs: checked and planned once, and then run for frame after frame."""

import pickle
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array
from boxsieve.basics.contradictions import check_counts
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import is_rotated
from boxsieve.heads.head import Head, as_head
from boxsieve.heads.naming import label, mask_input, named_outputs
from boxsieve.heads.photos import input_picture, photo_table, plain_sizes
from boxsieve.heads.reading import read_head
from boxsieve.planning.cost import Cost, plan_cost
from boxsieve.planning.job import BoxFormat
from boxsieve.planning.options import Options
from boxsieve.planning.plan import Draft, Plan, Tensor, signature
from boxsieve.postprocessing.masks import draw_masks
from boxsieve.postprocessing.options import as_options, read_options
from boxsieve.results.detections import Detections, from_fields, when_read
from boxsieve.results.fields import Sizes
from boxsieve.running.inputs import as_program_input, kind_of
from boxsieve.running.stages import Bound, Results, Stages

# Both are made here as new C-ordered arrays, so planning needs only to know that they are present.
_PHOTOS = Tensor("photos", (0, 2, 3), (24, 12, 4), np.dtype(np.float32))
_ROW_NUMBERS = Tensor("row_numbers", (0,), (4,), np.dtype(np.int32))

_worst_cost = lru_cache(maxsize=512)(plan_cost)

_MOST_RECENT_BYTES, _ENTRY_BYTES = 16 * 2**20, 8 * 2**10
_UNPICKLED_GROWTH = 16  # An int of two bytes becomes an object of 32.
_LINE_PIXELS = 256

Arrays = dict[str, Array]
T = TypeVar("T")


class PreparedCall(NamedTuple):
    head: Head
    options: Options
    tables: Arrays  # "photos" and "row_numbers", where they apply
    full_row_count: int | None
    plan: Plan
    attributes: Mapping[str, Any]  # what its result holds beside arrays and masks
    held_bytes: int  # about what keeping it takes, which a server's callers can choose
    mask_pixels: int
    cost: Cost  # as it was prepared

    def bind(self, stages: Stages, inputs: Arrays) -> Bound:
        plan, placed = self.plan, stages.place_inputs(inputs)
        if placed is not inputs and any(placed[name].strides != inputs[name].strides for name in inputs):
            plan = self.plan_for(placed)
        for name, table in self.tables.items():
            placed = {**placed, name: stages.place_table(name, table)}
        return plan, placed

    def launch(self, stages: Stages, inputs: Arrays, into: Results | None = None) -> Results:
        plan, placed = self.bind(stages, inputs)
        return stages.backend.compile(plan).run(stages, placed, into)

    def run(self, stages: Stages, inputs: Arrays) -> Detections:
        plan, placed = self.bind(stages, inputs)
        results = stages.backend.compile(plan).run(stages, placed)
        if stages.resident and plan.prototypes is None:
            return when_read(results.array, {**self.attributes})
        found = stages.deliver_results(results).arrays()
        if plan.prototypes is None:
            check_counts(found["counts"].tolist())
        else:
            found["masks"] = draw_masks(
                stages, self.head, plan, placed[plan.prototypes.name], self.tables, found
            )
        found.update(self.attributes)
        return from_fields(found)

    def with_rows(self, numbers: Array) -> "PreparedCall":
        """For a call whose inputs hold only some rows."""
        return PreparedCall(self.head, self.options, self.tables | {"row_numbers": numbers}, *self[3:])

    def of_rows(self, inputs: Arrays, rows: Array, full_row_count: int) -> "PreparedCall":
        """The same call, for inputs that hold only these rows."""
        plan, _ = _plan_for(self.head, self.options, inputs, "photos" in self.tables, full_row_count)
        return self._replace(full_row_count=full_row_count, plan=plan).with_rows(rows)

    def plan_for(self, inputs: Mapping[str, Array]) -> Plan:
        """The plan for copies of the inputs, whose strides or batch size may differ."""
        return _plan_for(self.head, self.options, inputs, "photos" in self.tables, self.full_row_count)[0]


def named_arrays(inputs: Any, head: Head | str, options: Options | None) -> Arrays:
    if hasattr(inputs, "shape"):
        return {"output": as_program_input("inputs", inputs)}
    head = as_head(head)
    named = named_outputs(inputs, head)
    if not as_options(options, {}).masks:
        named.pop(mask_input(head) or "", None)
    return {name: as_program_input(label(name), value) for name, value in named.items()}


class _Cache(dict[object, T]):
    """A stream of frames repeats one call, whose checks take longer than its kernels.

    A key may hold the ids of a head and options, since its entry holds the objects themselves.
    """

    _byte_count = 0

    def put(self, key: object, entry: T, size: int) -> None:
        self._byte_count += size
        if self._byte_count > _MOST_RECENT_BYTES:
            self.clear()
            self._byte_count = size
        self[key] = entry


# Calls by the identity of their head and options, which is quick to compare, and plans by their values.
_RECENT, _PLANS = _Cache[PreparedCall](), _Cache[tuple[Plan, int]]()


def prepared_call(
    inputs: Any,
    head: Head | str,
    options: Options | None,
    image_sizes: Any,
    full_row_count: int | None = None,
) -> tuple[PreparedCall, Arrays]:
    """With its named arrays. Inputs that are already such arrays cost one look-up."""
    sizes = None
    if image_sizes is not None and (sizes := plain_sizes(image_sizes)) is None:
        arrays = named_arrays(inputs, head, options)
        return _prepare(arrays, as_head(head), as_options(options, {}), image_sizes, full_row_count), arrays
    choice = head if type(head) is str else id(head), id(options), sizes, full_row_count
    if type(inputs) is dict:
        arrays, key = inputs, (choice, *inputs, *map(kind_of, inputs.values()))
    else:
        arrays, key = {"output": inputs}, (choice, "output", kind_of(inputs))
    if not (call := _RECENT.get(key)):
        arrays = named_arrays(inputs, head, options)
        key = (choice, *arrays, *[kind_of(array) or signature(array) for array in arrays.values()])
        if not (call := _RECENT.get(key)):
            call = _prepare(arrays, as_head(head), as_options(options, {}), sizes, full_row_count)
            _RECENT.put(key, call, call.held_bytes)
    return call, arrays


def _prepare(
    arrays: Arrays, head: Head, options: Options, image_sizes: Any, full_row_count: int | None
) -> PreparedCall:
    if full_row_count is not None:
        checks.integer("row_subset.row_count", full_row_count)
    plan, held_bytes = _plan_for(head, options, arrays, image_sizes is not None, full_row_count)
    tables, row_count = {}, full_row_count or plan.row_count
    attributes: dict[str, Any] = {} if head.class_names is None else {"class_names": head.class_names}
    if image_sizes is not None:
        tables["photos"] = photo_table(head, image_sizes, plan.image_count, row_count)
        attributes["image_sizes"] = tables["photos"][:, ::-1, 2]
    elif size := input_picture(head, row_count):
        attributes["image_sizes"] = np.broadcast_to(size, (plan.image_count, 2))
    held_bytes += sum(table.nbytes for table in tables.values())
    pixels = 0 if plan.prototypes is None else _mask_pixels(head, tables.get("photos"))
    cost = _worst_cost(plan, None, pixels)
    return PreparedCall(head, options, tables, full_row_count, plan, attributes, held_bytes, pixels, cost)


def _mask_pixels(head: Head, photos: Array) -> int:
    """Of the largest mask that a call could draw. Each line and column costs as much as many pixels."""
    sizes = [head.input_size] if photos is None else photos[:, :, 2].tolist()
    areas = [(height + _LINE_PIXELS) * (width + _LINE_PIXELS) for height, width in filter(None, sizes)]
    return int(max(areas, default=0))


def _plan_for(
    head: Head, options: Options, inputs: Mapping[str, Array], has_photos: bool, full_row_count: int | None
) -> tuple[Plan, int]:
    """With the bytes that it holds, its head and options included."""
    key = (head, options, has_photos, full_row_count, *inputs, *map(signature, inputs.values()))
    if not (known := _PLANS.get(key)):
        plan = _plan(head, options, inputs, has_photos, full_row_count)
        size = _ENTRY_BYTES + _UNPICKLED_GROWTH * len(pickle.dumps((head, options)))
        size += sum(table.nbytes for table in plan.tables.values())
        _PLANS.put(key, known := (plan, size), size)
    return known


def _plan(
    head: Head, options: Options, inputs: Mapping[str, Array], has_photos: bool, full_row_count: int | None
) -> Plan:
    if options.masks and head.mask_count and "protos" not in inputs:
        problem = "needs the prototypes beside the detections"
        raise InvalidInput(problem, field="mask_count", cure="pass (output, protos), or set ${masks=False}")
    draft = Draft(full_row_count)
    read_head(draft, head, {name: signature(array) for name, array in inputs.items()}, has_photos)
    read_options(draft, head, options)
    if has_photos:
        draft.attach("photos", _PHOTOS, (0, 1, 2))
        draft.job.drops_outside_photo = not is_rotated(head)  # Clipping would leave such a box no area.
    if full_row_count is not None:
        draft.attach("row_numbers", _ROW_NUMBERS, (None, 0))
    job = draft.job
    sizes = Sizes(job.box_format == BoxFormat.CXCYWHR, job.extras.column_count, job.keypoint_count)
    return draft.finish(sizes.outputs(), options.max_detections, options.max_detections)
