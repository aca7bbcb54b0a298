"""`Head`: what is true of a model's output."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from boxsieve.basics import checks
from boxsieve.heads import onnx_exports, preparing, transformers_configs
from boxsieve.heads.field_rules import check_fields, check_layout
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.table import LAYOUTS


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
        strides: The cell size of each of a head's grids. Unset, they are the family's own.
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
        check_layout(self.layout)
        super().__post_init__()
        check_fields(self)

    def __hash__(self) -> int:
        # Every call hashes it, so not all fields.
        return hash((self.layout, self.class_count, self.input_size))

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


_default_head = lru_cache(maxsize=len(LAYOUTS))(Head)


def as_head(head: Head | str) -> Head:
    if isinstance(head, Head):
        return head
    if isinstance(head, str):
        return _default_head(head)
    raise checks.refuse("head", f"a boxsieve.Head or one of {', '.join(LAYOUTS)}", head)
