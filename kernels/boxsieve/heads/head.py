"""`Head`: what is true of a model's output."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from boxsieve.basics import checks
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads import onnx_exports, preparing, transformers_configs
from boxsieve.heads.fields import HeadFields, is_rotated
from boxsieve.heads.table import LAYOUTS, with_defaults

_COMMON_FIELDS = frozenset(
    (
        "class_count",
        "class_names",
        "background_class",
        "activation",
        "scale",
        "zero_point",
        "input_size",
        "resize",
    )
)


@dataclass(frozen=True)
class Head(HeadFields):
    """How to read a detector's output. A field left as None takes the layout's own value.

    Attributes:
        layout: The model's family, such as "yolov8", "detr" or "yunet"; or "rows", "boxes_scores" or "dense"
            to describe any other.
        class_count: The number of classes. Unset, a YOLO tensor must hold exactly 80, or one for each of a
            list of `class_names`.
        keypoint_count: The first extras are this many keypoints.
        box_format: "xyxy", "yxyx", "cxcywh", "xywh" or "cxcywhr" (rotated, in radians).
        activation: "none", "sigmoid" or "softmax", applied to the scores.
        background_class: A class that is never a detection.
        variances: For anchor deltas: (centre, size), or one for each of x, y, w, h. Unset, all are 1.
        strides: The cell size of each of a head's grids. Unset, (8, 16, 32).
        scale, zero_point: An int8 or uint8 value q means (q - zero_point) * scale. One value, or a
            mapping from input name to value.
        input_size: The network's input as (height, width).
        normalized: Coordinates are fractions of the input.
        resize: How a photo became the input: "letterbox", "top_left" or "stretch". Unset, it is as
            the family's own code does it. "unknown" refuses photo coordinates.
        coord_start, score_index, id_index: The columns of a rows head. An `id_index` of -1 means one class.
        angle_index: The column of the angle in rotated rows, where it is not beside the box.
        keypoint_dims: 3 for (x, y, visibility), or 2, for which results report a visibility of 1.
        keypoints_normalized: Keypoints are fractions of the input. Unset, as `normalized`.
        extras_first: The extras stand before the classes, as in face detectors.
        channels_last: Maps and prototypes are [B, h, w, channels], and a yolov8 tensor is [B, N, channels].
        mask_count: This many extras, after any keypoints, are coefficients of the input "protos".
        bin_count: The bins for each side of a dense box, 16 for yolov8_raw. With 1, the distance itself.
        anchor_sizes: For each stride, finest first: pairs of (width, height) in pixels.
        class_names: A list, a mapping from class to name, "coco" or "coco91".
        extra_count: The extra channels that are neither keypoints nor mask coefficients.
        cell_offset: Where a dense head's point lies in its cell: 0 for the corner, 0.5 for the centre.
        coding: A dense box is its distance to the "sides", or an offset with a "size" or a "log_size".
        unit: A dense box's numbers count a "pixel", a "stride" or an "anchor".
        anchors_per_cell: The rows that a cell has: one number, or one for each stride.
        score_rule: A dense score is the "product" of class and objectness, or its "sqrt".
        keypoint_origin: Dense keypoints are offsets from their "cell", or fractions of their "box".
    """

    def __post_init__(self) -> None:
        _check_layout(self.layout)
        super().__post_init__()
        _check_fields_apply(self)
        _check_fields_agree(with_defaults(self))

    def __hash__(self) -> int:
        return hash(
            (self.layout, self.class_count, self.input_size)
        )  # Every call hashes it, so not all fields.

    def prepare(self, photo: Any) -> NDArray[np.uint8]:
        """The photo as the RGB array [h, w, 3] that `resize` and `input_size` describe.

        `photo` is a path, a Pillow image or a uint8 array. A file is opened as by `boxsieve.open_photo`.
        """
        return preparing.prepare_photo(self, photo)

    def normalize(
        self,
        pixels: NDArray[np.uint8],
        channel_order: str | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
    ) -> NDArray[np.float32]:
        """RGB pixels as the network takes them: in the order "rgb" or "bgr", less `mean` and over `std`.

        What is unset is as the layout's family does it. Where families share a layout, it is asked for.
        """
        return preparing.normalize_pixels(self, pixels, channel_order, mean, std)

    @classmethod
    def from_onnx(cls, path: str | os.PathLike[str], **head_fields: Any) -> Self:
        """The head of an ONNX export, from its shapes and metadata.

        `head_fields` win over the file's. Where these do not settle the head, the error lists the candidates.
        """
        return cls(**onnx_exports.head_fields(path, head_fields))

    @classmethod
    def from_transformers(cls, config: Any, **head_fields: Any) -> Self:
        """The head of a Hugging Face detector, from its config: the object, a dict or a config.json."""
        return cls(**transformers_configs.head_fields(config, head_fields))


def _check_fields_apply(head: Head) -> None:
    """A field that would be ignored is refused, since the caller expected it to do something."""
    layout = LAYOUTS[head.layout]
    if missing := [f"${name}" for name in layout.required if getattr(head, name) is None]:
        raise InvalidInput(
            f"a {head.layout} head has grids to rebuild", cure=f"that needs {', '.join(missing)}"
        )
    usual = with_defaults(HeadFields(head.layout, input_size=head.input_size))
    for field in fields(head)[1:]:
        name = field.name
        if name not in _COMMON_FIELDS | layout.fields and getattr(head, name) not in (
            field.default,
            getattr(usual, name),
        ):
            others = " or ".join(other for other in LAYOUTS if name in LAYOUTS[other].fields)
            problem = f"applies only to the layout {others}, got it with {head.layout}"
            raise InvalidInput(problem, field=name, cure="leave it unset")


def _check_fields_agree(head: HeadFields) -> None:
    layout, strides = LAYOUTS[head.layout], list(head.strides or ())
    is_dense, has_one_score = (
        "coding" in layout.fields,
        bool({"columns", "id"} & {run for spec in layout.forms[0] for run in spec.runs}),
    )
    anchor_counts, per_cell = [len(pairs) for pairs in head.anchor_sizes or ()], head.anchors_per_cell
    per_cell = (
        [per_cell] * len(anchor_counts) if isinstance(per_cell, int) else list(per_cell or anchor_counts)
    )
    has_keypoints = head.keypoint_count or is_dense
    rules = (
        (
            "keypoint_dims",
            head.keypoint_dims != 3 and not has_keypoints,
            "applies only to keypoints",
            "set $keypoint_count",
        ),
        (
            "keypoints_normalized",
            head.keypoints_normalized is not None and not has_keypoints,
            "applies only to keypoints",
            "set $keypoint_count",
        ),
        (
            "mask_count",
            head.mask_count and is_rotated(head),
            "applies only to upright boxes",
            "leave it unset",
        ),
        (
            "angle_index",
            head.angle_index is not None and not is_rotated(head),
            "applies only to rotated boxes",
            'set ${box_format="cxcywhr"}',
        ),
        (
            "activation",
            head.activation == "softmax" and (has_one_score or head.coding == "yolov5"),
            f"cannot be softmax for a {head.layout} head",
            'use "sigmoid" or "none"',
        ),
        (
            "box_format",
            is_dense and head.box_format in ("xywh", "cxcywhr"),
            "tells a dense head only whether y comes first",
            'set ${box_format="yxyx"} or "xyxy"',
        ),
        (
            "strides",
            is_dense and strides != sorted(set(strides)),
            "must rise",
            "put the finest first, and repeat none: set $anchors_per_cell instead",
        ),
        (
            "bin_count",
            (head.bin_count or 1) > 1 and head.coding != "sides",
            "applies only to sides",
            'set ${coding="sides"}, or ${bin_count=1}',
        ),
        (
            "variances",
            is_dense and head.variances and head.coding == "sides",
            "do not apply to sides",
            "leave them unset",
        ),
        (
            "unit",
            head.unit == "anchor" and not anchor_counts,
            "is anchor, but the anchors have no size",
            "set $anchor_sizes",
        ),
        (
            "anchors_per_cell",
            anchor_counts and per_cell != anchor_counts,
            f"contradicts the {anchor_counts} anchor sizes",
            "set $anchor_sizes to match",
        ),
    )
    for name, is_broken, problem, cure in rules:
        if is_broken:
            raise InvalidInput(problem, field=name, cure=cure)


def _check_layout(name: object) -> None:
    """The nearest spelling misleads for a model's family: "yolo11" is closest to yolox."""
    if isinstance(name, str) and name not in LAYOUTS:
        for known, layout in LAYOUTS.items():
            if layout.families and re.match(layout.families, name[:64], re.IGNORECASE):
                cure = f"this family uses the layout {known}"
                raise checks.refuse("layout", f"one of {', '.join(LAYOUTS)}", name, cure)
    checks.choice("layout", name, LAYOUTS)


_default_head = lru_cache(maxsize=len(LAYOUTS))(Head)


def as_head(head: Head | str) -> Head:
    if isinstance(head, Head):
        return head
    if isinstance(head, str):
        return _default_head(head)
    raise checks.refuse("head", f"a boxsieve.Head or one of {', '.join(LAYOUTS)}", head)


def head_from_file(path: str | os.PathLike[str], **head_fields: Any) -> Head:
    """For the command and the TOML file, which name an export or a config by its path."""
    read = Head.from_transformers if os.fspath(path).lower().endswith(".json") else Head.from_onnx
    return read(path, **head_fields)
