"""Holds a head's fields against its layout and against each other."""

import re
from dataclasses import fields

from boxsieve.basics import checks
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields, is_rotated
from boxsieve.heads.table import LAYOUTS, with_defaults

_COMMON_FIELDS = {"layout", "class_count", "class_names", "background_class", "activation", "input_size"}
_COMMON_FIELDS |= {"resize", "scale", "zero_point"}


def check_layout(name: object) -> None:
    """The nearest spelling misleads for a model's family: "yolo11" is closest to yolox."""
    if isinstance(name, str) and name not in LAYOUTS:
        for known, layout in LAYOUTS.items():
            if layout.families and re.match(layout.families, name[:64], re.IGNORECASE):
                cure = f"this family uses the layout {known}"
                raise checks.refuse("layout", f"one of {', '.join(LAYOUTS)}", name, cure)
    checks.choice("layout", name, LAYOUTS)


def check_fields(given: HeadFields) -> None:
    """A field that would be ignored is refused, since the caller expected it to do something."""
    layout = LAYOUTS[given.layout]
    if missing := ", ".join(f"${name}" for name in layout.required if getattr(given, name) is None):
        raise InvalidInput(f"a {given.layout} head has grids to rebuild", cure=f"that needs {missing}")
    usual = with_defaults(HeadFields(given.layout, input_size=given.input_size))
    for field in fields(given):
        name, is_honoured = field.name, field.name in _COMMON_FIELDS | layout.fields
        if not is_honoured and getattr(given, name) not in (field.default, getattr(usual, name)):
            others = " or ".join(other for other in LAYOUTS if name in LAYOUTS[other].fields)
            raise _refuse(name, f"applies only to the layout {others}, got it with {given.layout}")

    head = with_defaults(given)
    if head.mask_count and is_rotated(head):
        raise _refuse("mask_count", "applies only to upright boxes")
    if head.angle_index is not None and not is_rotated(head):
        raise _refuse("angle_index", "applies only to rotated boxes", 'set ${box_format="cxcywhr"}')
    has_ids = any({"columns", "id"} & set(spec.runs) for spec in layout.forms[0])
    if head.activation == "softmax" and (has_ids or head.coding == "yolov5"):
        raise _refuse("activation", f"cannot be softmax for a {head.layout} head", 'use "sigmoid" or "none"')
    if "coding" in layout.fields:
        _check_dense_rule(head)  # Its tensors may tell its keypoints.
    elif not head.keypoint_count:
        for name in ("keypoint_dims", "keypoints_normalized"):
            if getattr(head, name) != getattr(HeadFields, name):
                raise _refuse(name, "applies only to keypoints", "set $keypoint_count")


def _check_dense_rule(head: HeadFields) -> None:
    strides, anchor_counts = list(head.strides or ()), tuple(map(len, head.anchor_sizes or ()))
    if strides != sorted(set(strides)):
        raise _refuse("strides", "must rise", "put the finest first; for a repeat, set $anchors_per_cell")
    if head.box_format in ("xywh", "cxcywhr"):
        raise _refuse("box_format", "tells a dense head only whether y comes first", 'use "yxyx" or "xyxy"')
    if head.coding == "sides" and head.variances:
        raise _refuse("variances", "do not apply to sides", "leave them unset")
    if head.coding != "sides" and (head.bin_count or 1) > 1:
        raise _refuse("bin_count", "applies only to sides", 'set ${coding="sides"}, or ${bin_count=1}')
    if head.unit == "anchor" and not anchor_counts:
        raise _refuse("unit", "is anchor, but the anchors have no size", "set $anchor_sizes")
    if (
        anchor_counts
        and head.anchors_per_cell not in (None, anchor_counts)
        and {head.anchors_per_cell} != set(anchor_counts)
    ):
        raise _refuse(
            "anchors_per_cell", f"contradicts {anchor_counts} anchor sizes", "set $anchor_sizes too"
        )


def _refuse(field: str, problem: str, cure: str = "leave it unset") -> InvalidInput:
    return InvalidInput(problem, field=field, cure=cure)
