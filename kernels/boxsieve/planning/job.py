"""The `Job`: everything that the stages of either back end know about a call, as one C struct.

`native/common/job.h` declares the same structs and constants. A test compiles one against the other.
"""

import ctypes
from enum import IntEnum
from typing import Annotated, Any, TypeVar, get_type_hints

NO_LIMIT = 2**31 - 1
ABSENT = -1
MAX_STRIDES = 8
MAX_MAPS = 32


class Storage(IntEnum):
    FLOAT32 = 0
    FLOAT16 = 1
    BFLOAT16 = 2
    FLOAT64 = 3
    INT8 = 4
    UINT8 = 5
    INT16 = 6
    INT32 = 7
    INT64 = 8


class BoxFormat(IntEnum):
    XYXY = 0
    CXCYWH = 1
    XYWH = 2
    CXCYWHR = 3


class Activation(IntEnum):
    NONE = 0
    SIGMOID = 1
    SOFTMAX = 2


class NanRule(IntEnum):
    DROP_ROW = 0
    DROP_SCORE = 1  # and, for a box that is not finite, only its own class
    RANK_FIRST = 2  # only with one score a row, and no filter


class LabelRule(IntEnum):
    """Where a candidate's class comes from."""

    COLUMN = 0  # its score's column
    CLASS_ID = 1  # `ids`, truncated; a negative id is padding
    TRUNCATED = 2  # `ids`, truncated; any sign
    EXACT = 3  # `ids`, only ever compared for equality


class CornerRule(IntEnum):
    """What becomes of a box whose corners are the wrong way round."""

    AS_GIVEN = 0
    REORDERED = 1
    ZERO_AREA = 2  # as given, with area 0; a centre box's area comes from its stored size


class Coding(IntEnum):
    """How a box is told relative to its cell."""

    SIDES = 0
    SIZE = 1
    LOG_SIZE = 2
    YOLOV5 = 3  # by doubled sigmoids


class ScoreKind(IntEnum):
    ANY = 0
    PROBABILITIES = 1
    LOGITS = 2


class Overlap(IntEnum):
    IOU = 0
    IOS = 1
    DIOU = 2
    PROBIOU = 3


class Method(IntEnum):
    GREEDY = 0
    NONE = 1
    SOFT_GAUSSIAN = 2
    SOFT_LINEAR = 3
    BLEND = 4
    # These two rewrite `boxes`, which must be boxsieve's own float32 corners.
    ENCLOSE = 5
    FUSE = 6


SOFT_METHODS = (Method.SOFT_GAUSSIAN, Method.SOFT_LINEAR)


Int32 = Annotated[int, ctypes.c_int32]
Int64 = Annotated[int, ctypes.c_int64]
Float32 = Annotated[float, ctypes.c_float]

S = TypeVar("S", bound=type[ctypes.Structure])


def c_struct(cls: S) -> S:
    """Lay out a `ctypes.Structure` from its annotations."""
    hints = get_type_hints(cls, include_extras=True)
    cls._fields_ = [(name, getattr(hint, "__metadata__", [hint])[0]) for name, hint in hints.items()]
    return cls


@c_struct
class View(ctypes.Structure):
    """Elements addressed by image, row and column. Strides are in bytes; address 0 means absent."""

    address: Int64
    image_stride: Int64
    row_stride: Int64
    column_stride: Int64
    storage: Int32
    column_count: Int32
    scale: Float32
    zero_point: Float32


@c_struct
class Map(ctypes.Structure):
    """Some columns of one grid's rows. The view's rows are the cells of a line."""

    view: View
    line_stride: Int64
    anchor_stride: Int64


@c_struct
class CellGrid(ctypes.Structure):
    column_count: Int32
    cell_count: Int32
    anchor_count: Int32
    x_step: Float32  # pixels from one cell to the next
    y_step: Float32
    unit: Float32  # of a box's numbers, in pixels, unless there are `anchor_sizes`


@c_struct
class Results(ctypes.Structure):
    """One allocation that holds every output, `width` entries an image, at these offsets or ABSENT."""

    address: Int64
    width: Int64
    counts: Int64
    valid_counts: Int64
    invalid_counts: Int64
    truncated: Int64
    boxes: Int64
    scores: Int64
    classes: Int64
    indices: Int64
    extras: Int64
    keypoints: Int64
    wide_indices: Int64
    float_classes: Int64


@c_struct
class Job(ctypes.Structure):
    scores: View
    objectness: View
    ids: View
    boxes: View
    anchors: View
    extras: View
    row_counts: View  # per image: only this many rows are read
    row_numbers: View  # per row: the index to report
    score_thresholds: View  # per class, as columns
    iou_thresholds: View
    wanted_classes: View  # ascending
    photos: View  # per image and axis (row): padding, gain, side
    score_bounds: View  # per row of a merge: the most that its score is reported as
    anchor_sizes: View  # per grid (image) and anchor (row): width, height
    results: Results

    box_class_stride: Int64
    angle_offset: Int64
    background: Int64
    id_limit: Int64

    image_count: Int32
    row_count: Int32
    capacity: Int32  # the most candidates that one image can have
    images_per_box_set: Int32
    keypoint_count: Int32
    keypoint_dims: Int32

    # Select
    activation: Int32
    nan_rule: Int32
    label_rule: Int32
    has_background: Int32
    multi_label: Int32
    trust_objectness: Int32
    takes_root: Int32  # of a class score times its objectness
    drops_outside_photo: Int32  # a box that lies wholly outside `photos` is no candidate
    score_threshold: Float32  # NaN: no filter
    screen: Float32  # a stored score (times objectness) that is at most this cannot pass
    expected_scores: Int32
    least_extent: Float32  # what a likely box's largest coordinate lies between; unchecked if both are 0
    most_extent: Float32

    # Decode
    box_format: Int32
    corner_rule: Int32
    x_scale: Float32
    y_scale: Float32
    keypoint_x_scale: Float32
    keypoint_y_scale: Float32
    y_first: Int32
    variances: Annotated[Any, ctypes.c_float * 4]
    coding: Int32
    cell_offset: Float32
    keypoint_offset: Float32  # in cells
    keypoint_x_gain: Float32
    keypoint_y_gain: Float32
    keypoints_in_box: Int32  # as fractions of it, from its corner
    visibility_is_logit: Int32
    anchors_first: Int32  # rows run by anchor, line and cell; otherwise by line, cell and anchor
    grid_count: Int32
    has_maps: Int32  # then the views of these five roles give only their presence and column count
    scores_maps: Int32  # the first of `maps` that is this role's; it has one for each grid
    objectness_maps: Int32
    boxes_maps: Int32
    sizes_maps: Int32  # the same as `boxes_maps`, unless those hold only a box's centre
    extras_maps: Int32

    # Suppress
    method: Int32
    overlap: Int32
    class_agnostic: Int32
    iou_threshold: Float32
    least_iou: Float32  # suppression implies an upright IoU above this; negative: not even contact
    decay_rate: Float32
    max_detections: Int32
    max_per_class: Int32
    max_candidates: Int32
    source_count: Int32  # of a fusion
    total_weight: Float32

    grids: Annotated[Any, CellGrid * MAX_STRIDES]
    maps: Annotated[Any, Map * MAX_MAPS]
