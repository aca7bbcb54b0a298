"""`Head`: what is true of a model's output."""

import os
import re
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, Self

from boxsieve.basics import checks
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads import onnx_exports, transformers_configs
from boxsieve.heads.fields import HeadFields, is_rotated
from boxsieve.heads.layout import COMMON_FIELDS
from boxsieve.heads.layouts import LAYOUTS


@dataclass(frozen=True)
class Head(HeadFields):
    """How to read a detector's output. A field left as None takes the layout's own value.

    Attributes:
        layout: "yolov8", "yolov5", "yolox", "boxes_scores", "detr", "rows", "rtdetr", "end_to_end",
            "yolov8_raw" or "yolov5_raw".
        class_count: The number of classes. In a YOLO layout the other channels are extras, and without it
            the tensor must hold exactly 80 classes, or one for each of a list of `class_names`.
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
        resize: How a photo became the input: "letterbox", "top_left" or "stretch". Unset, it is
            "letterbox", or "stretch" for rtdetr, and for detr without `input_size`.
        coord_start, score_index, id_index: The columns of a rows head. An `id_index` of -1 means one class.
        angle_index: The column of the angle in rotated rows, where it is not beside the box.
        keypoint_dims: 3 for (x, y, visibility), or 2, for which results report a visibility of 1.
        keypoints_normalized: Keypoints are fractions of the input. Unset, as `normalized`.
        extras_first: The extras stand before the classes, as in face detectors.
        channels_last: Maps and prototypes are [B, h, w, channels].
        mask_count: This many extras, after any keypoints, are coefficients of the input "protos".
        bin_count: The bins for each side of a yolov8_raw box. Unset, 16; with 1, the distance itself.
        anchor_sizes: For each stride of a yolov5_raw head, finest first: pairs of (width, height) in pixels.
        class_names: A list, a mapping from class to name, "coco" or "coco91".
    """

    def __post_init__(self) -> None:
        _check_layout(self.layout)
        super().__post_init__()
        layout = LAYOUTS[self.layout]
        # A field that would be ignored is refused, since the caller expected it to do something.
        for field in fields(self)[1:]:
            if getattr(self, field.name) == field.default:
                continue
            if field.name not in COMMON_FIELDS and field.name not in layout.fields:
                others = " or ".join(name for name, other in LAYOUTS.items() if field.name in other.fields)
                problem = f"applies only to the layout {others}, got it with {self.layout}"
                raise InvalidInput(problem, field=field.name, cure="leave it unset")
            if field.name in ("keypoint_dims", "keypoints_normalized") and not self.keypoint_count:
                raise InvalidInput("applies only to keypoints", field=field.name, cure="set $keypoint_count")
        if self.mask_count and is_rotated(self):
            raise InvalidInput("applies only to upright boxes", field="mask_count", cure="leave it unset")
        layout.check(self)

    def __hash__(self) -> int:
        return hash(
            (self.layout, self.class_count, self.input_size)
        )  # Every call hashes it, so not all fields.

    @classmethod
    def from_onnx(cls, path: str | os.PathLike[str], **head_fields: Any) -> Self:
        """The head of an ONNX export, from its shapes and metadata. Needs the package onnx.

        `head_fields` win over the file's. Where these do not settle the head, the error lists the candidates.
        """
        return cls(**onnx_exports.head_fields(path, head_fields))

    @classmethod
    def from_transformers(cls, config: Any, **head_fields: Any) -> Self:
        """The head of a Hugging Face detector, from its config: the object, a dict or a config.json."""
        return cls(**transformers_configs.head_fields(config, head_fields))


def _check_layout(name: object) -> None:
    """The nearest spelling misleads for a model's family: "yolo11" is closest to yolox."""
    if isinstance(name, str) and name not in LAYOUTS:
        for layout in LAYOUTS.values():
            if layout.families and re.match(layout.families, name[:64], re.IGNORECASE):
                cure = f"this family uses the layout {layout.name}"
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
