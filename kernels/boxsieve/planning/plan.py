"""A `Plan`: a `Job` that lacks only its addresses. Heads and operators each fill in a `Draft` of one."""

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.basics.control import Control
from boxsieve.basics.errors import InvalidInput
from boxsieve.planning.allocation import ResultLayout, bytes_per_detection, result_layout
from boxsieve.planning.job import (
    NO_LIMIT,
    Activation,
    BoxFormat,
    CornerRule,
    Job,
    Map,
    Method,
    Overlap,
    Storage,
    View,
)
from boxsieve.results.fields import Outputs

# Candidates and elements are numbered in 32 bits, with room for the kernels to round up.
MAX_CANDIDATES = 2**30
MAX_ELEMENTS = 2**31 - 2**16
MAX_PADDED_WIDTH = 2**20  # of a result that is wider than its candidates could fill

TABLE_NAMES = frozenset(
    ("photos", "row_numbers", "score_thresholds", "iou_thresholds", "wanted_classes", "anchor_sizes")
)
"""A plan binds its own tables beside the inputs, under these names."""

# By a dtype's name. Wider unsigned types are only ever compared for equality, so their sign does not matter.
_STORAGE = {storage.name.lower(): storage for storage in Storage} | {
    "bool": Storage.UINT8,
    "uint16": Storage.INT16,
    "uint32": Storage.INT32,
    "uint64": Storage.INT64,
}

Signature = tuple[tuple[int, ...], tuple[int, ...], np.dtype[Any]]
"""All that planning may know about an array: shape, strides and dtype."""


signature: Callable[[Array], Signature] = attrgetter("shape", "strides", "dtype")


def as_float32(value: float) -> float:
    """Rounded as the kernels will compare it. Too large a value becomes infinite."""
    return ctypes.c_float(value).value


class Tensor(NamedTuple):
    """An input, by the name under which it is passed to the stages."""

    name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    scale: float = 1.0
    zero_point: int = 0

    def view(self, image: int | None, row: int | None, column: int | None = None) -> View:
        """A view, at address 0, whose image, row and column run along these axes."""
        image_stride, row_stride, column_stride = (
            0 if axis is None else self.strides[axis] for axis in (image, row, column)
        )
        column_count = 1 if column is None else self.shape[column]
        return View(
            0,
            image_stride,
            row_stride,
            column_stride,
            _STORAGE[self.dtype.name],
            column_count,
            self.scale,
            self.zero_point,
        )


@dataclass(frozen=True, eq=False)
class Plan:
    template: Job
    bindings: tuple[tuple[int, str, int], ...]  # the address's word in the job, its input, its offset there
    tables: Mapping[str, Array]  # small host arrays that are bound beside the inputs
    outputs: Outputs
    image_count: int
    row_count: int
    class_count: int
    capacity: int
    limit: int | None
    width: int | None  # None: the largest count
    most_kept: int
    input_bytes: int
    prototypes: Tensor | None  # of masks, as [B, channels, h, w]
    # A prefilter takes rows along each input's axis, or joins maps into inputs of these channels and axes.
    row_axes: Mapping[str, int]
    joined_inputs: Mapping[str, tuple[int, int]]

    @property
    def bytes_per_detection(self) -> int:
        return bytes_per_detection(self.outputs)

    @cached_property
    def counting(self) -> "Plan":
        """Over the same inputs, a plan that only counts each image's candidates."""
        job = Job.from_buffer_copy(self.template)
        job.method, job.max_detections = Method.NONE, 0
        return replace(self, template=job, outputs=(("valid_counts", ()),), limit=0, width=0, most_kept=0)

    def layout(self, width: int, control: Control) -> ResultLayout:
        layout = result_layout(self.outputs, self.image_count, width)
        control.check_result_size(layout.byte_count, self.input_bytes)
        return layout


class Draft:
    """A plan under construction. Rules that need no working out are set on `job` directly."""

    def __init__(self, full_row_count: int | None = None) -> None:
        """`full_row_count` is N, where the inputs hold only some of the rows."""
        self.is_subset, self.full_row_count = full_row_count is not None, full_row_count or 0
        self.prototypes: Tensor | None = None
        self.row_axes: dict[str, int] = {}
        self.joined_inputs: dict[str, tuple[int, int]] = {}
        self.job = Job(
            images_per_box_set=1,
            id_limit=2**31,
            score_threshold=math.nan,
            x_scale=1,
            y_scale=1,
            keypoint_x_scale=1,
            keypoint_y_scale=1,
            keypoint_dims=3,
            max_per_class=NO_LIMIT,
            max_candidates=NO_LIMIT,
        )
        self._bindings: dict[int, tuple[str, int]] = {}
        self._tables: dict[str, Array] = {}
        self._input_bytes: dict[str, int] = {}
        self.row_count = self.image_count = self._class_count = 0

    def attach(
        self,
        role: str,
        tensor: Tensor,
        axes: Sequence[int | None],
        start: int = 0,
        count: int | None = None,
    ) -> None:
        """Make the view `role` `count` columns of `tensor` from `start`. `axes` are as for `Tensor.view`."""
        view = tensor.view(*axes)
        if count is not None:
            view.column_count = count
        self.attach_view(role, tensor, view, start * view.column_stride)

    def attach_view(self, role: str, tensor: Tensor, view: View, offset: int) -> None:
        setattr(self.job, role, view)
        self._bind(getattr(Job, role).offset, tensor, offset)

    def attach_map(self, index: int, tensor: Tensor, each: Map, offset: int) -> None:
        self.job.maps[index] = each
        self._bind(Job.maps.offset + index * ctypes.sizeof(Map), tensor, offset)

    def _bind(self, offset_in_job: int, tensor: Tensor, offset: int) -> None:
        if max(tensor.shape, default=0) > MAX_ELEMENTS:  # Possible where another axis is empty.
            raise InvalidInput(
                f"an axis of {tensor.name} may have at most {MAX_ELEMENTS:,} entries, got the shape "
                f"{list(tensor.shape)}; split the batch"
            )
        self._bindings[offset_in_job // 8] = tensor.name, offset
        self._input_bytes[tensor.name] = math.prod(tensor.shape) * tensor.dtype.itemsize

    def attach_table(self, role: str, table: Array, axes: Sequence[int | None] = (None, None, 0)) -> None:
        self._tables[role] = table
        self.attach(role, Tensor(role, *signature(table)), axes)

    def set_extent(self, image_count: int, row_count: int, class_count: int) -> None:
        self.image_count, self.row_count, self._class_count = image_count, row_count, class_count
        if not self.is_subset:
            self.full_row_count = row_count

    def set_threshold(self, role: str, value: float | Sequence[float]) -> None:
        """Set "score_threshold" or "iou_threshold". With one per class, the job's own is the lowest."""
        if isinstance(value, Sequence):
            self.attach_table(f"{role}s", np.array([as_float32(each) for each in value], np.float32))
            value = min(value)
        setattr(self.job, role, value)

    def finish(self, outputs: Outputs, limit: int | None, width: int | None) -> Plan:
        job = self.job
        score_count = self.row_count * self._class_count
        capacity = score_count if job.multi_label else min(self.row_count, score_count)
        self._check_extent(score_count, capacity, width or 0)
        job.image_count, job.capacity = self.image_count, capacity
        job.row_count = self.row_count if capacity else 0
        job.max_detections = NO_LIMIT if limit is None else min(limit, NO_LIMIT)
        if job.max_per_class >= capacity:
            job.max_per_class = NO_LIMIT
        job.screen = _screen(job)
        job.least_iou = _least_iou(job)
        return Plan(
            template=job,
            bindings=tuple((word, *place) for word, place in self._bindings.items()),
            tables=self._tables,
            outputs=outputs,
            image_count=self.image_count,
            row_count=self.row_count,
            class_count=self._class_count,
            capacity=capacity,
            limit=limit,
            width=width,
            most_kept=min(capacity, job.max_detections, job.max_candidates),
            input_bytes=sum(self._input_bytes.values()),
            prototypes=self.prototypes,
            row_axes=self.row_axes,
            joined_inputs=self.joined_inputs,
        )

    def _check_extent(self, score_count: int, capacity: int, width: int) -> None:
        if width > max(MAX_PADDED_WIDTH, self.full_row_count * self._class_count):
            raise InvalidInput(
                f"a result may be padded to at most {MAX_PADDED_WIDTH:,} detections an image, got {width:,}",
                cure="lower $max_detections (or max_total_size), or pass None for no limit and no padding",
            )
        if score_count > MAX_ELEMENTS:
            raise InvalidInput(
                f"an image may have at most {MAX_ELEMENTS:,} scores, got {score_count:,}; split it into tiles"
            )
        candidates = self.image_count * max(capacity, 1)
        if candidates > MAX_CANDIDATES:
            raise InvalidInput(
                f"a call may have at most {MAX_CANDIDATES:,} possible candidates, got {candidates:,}; "
                "split the batch"
            )


def _screen(job: Job) -> float:
    """A bound on stored scores that errs towards letting them through. NaN lets all through."""
    threshold: float = job.score_threshold
    if job.takes_root:
        threshold = threshold**2 * 0.999 if threshold >= 0 else math.nan
    if job.activation == Activation.NONE:
        return threshold
    if job.activation == Activation.SOFTMAX or not threshold > 0:
        return math.nan
    probability = min(threshold, 0.999)
    return math.log(probability / (1 - probability)) - 0.01


def _least_iou(job: Job) -> float:
    """What lets suppression skip pairs by their hulls alone. The margin covers float32 rounding."""
    if job.iou_threshold < 0 or job.overlap == Overlap.PROBIOU:
        return -1
    bounded_by_hulls = (
        job.overlap != Overlap.IOS
        and job.box_format != BoxFormat.CXCYWHR
        and (job.corner_rule, job.box_format) != (CornerRule.ZERO_AREA, BoxFormat.CXCYWH)
    )
    return min(job.iou_threshold, 1) * 0.999 if bounded_by_hulls and job.iou_threshold > 1e-6 else 0
