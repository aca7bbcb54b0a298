"""A head and its inputs' shapes as part of a plan: the steps that every layout shares."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import is_float
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.channels import yolo_class_count
from boxsieve.heads.fields import HeadFields, named_extra_count
from boxsieve.heads.layout import label, refuse_shape
from boxsieve.heads.layouts import LAYOUTS
from boxsieve.planning.job import Activation, BoxFormat, LabelRule
from boxsieve.planning.plan import Draft, Signature, Tensor

_QUANTISED = (np.dtype(np.int8), np.dtype(np.uint8))

T = TypeVar("T")


def is_normalized(head: HeadFields) -> bool:
    return LAYOUTS[head.layout].normalized if head.normalized is None else head.normalized


def stated_class_count(head: HeadFields) -> int | None:
    """The number of classes, where the head alone settles it."""
    return yolo_class_count(head) if LAYOUTS[head.layout].class_count else head.class_count


def read_head(draft: Draft, head: HeadFields, signatures: Mapping[str, Signature]) -> None:
    job, layout = draft.job, LAYOUTS[head.layout]
    tensors = typed_tensors(head, signatures)
    is_all_floats = all(is_float(tensor.dtype) for tensor in tensors.values())
    if head.scale is not None and is_all_floats and not draft.is_subset:  # The prefilter dequantises maps.
        raise InvalidInput(
            "the head has a scale, but no input is int8 or uint8", cure="leave $scale and $zero_point unset"
        )
    box_format = head.box_format or layout.box_format
    job.y_first = box_format == "yxyx"
    job.box_format = BoxFormat.XYXY if job.y_first else BoxFormat[box_format.upper()]
    job.activation = Activation[(head.activation or layout.activation).upper()]
    job.keypoint_count, job.keypoint_dims = head.keypoint_count, head.keypoint_dims
    if head.input_size is not None:
        if is_normalized(head):
            job.y_scale, job.x_scale = head.input_size
        if is_normalized(head) if head.keypoints_normalized is None else head.keypoints_normalized:
            job.keypoint_y_scale, job.keypoint_x_scale = head.input_size
    elif head.keypoints_normalized not in (None, is_normalized(head)):
        problem = "differs from the unit of the boxes"
        raise InvalidInput(
            problem, field="keypoints_normalized", cure="that needs ${input_size=(height, width)}"
        )

    protos = tensors.pop("protos", None)
    layout.read(draft, head, tensors)
    if job.extras.column_count < named_extra_count(head):
        raise InvalidInput(
            f"the head's keypoints and mask coefficients need {named_extra_count(head)} extra channels, got "
            f"{job.extras.column_count}",
            cure="check $class_count, $keypoint_count and $mask_count",
        )
    if protos is not None:
        _read_prototypes(draft, head, protos)
    _read_classes(draft, head)


def typed_tensors(head: HeadFields, signatures: Mapping[str, Signature]) -> dict[str, Tensor]:
    tensors = {}
    for name, (shape, strides, dtype) in signatures.items():
        if is_float(dtype):
            tensors[name] = Tensor(name, shape, strides, dtype)
        elif dtype == np.dtype("V2"):
            raise InvalidInput(
                f"{label(name)} is {dtype}, which is how numpy.save stores bfloat16; convert it to float32 "
                "before saving, or restore it with view(ml_dtypes.bfloat16)"
            )
        elif dtype not in _QUANTISED:
            raise InvalidInput(
                f"{label(name)} must be float32, float16, bfloat16, float64, int8 or uint8, got {dtype}; "
                "convert it with astype('float32')"
            )
        elif head.scale is None:
            raise InvalidInput(
                f"{label(name)} is {dtype}", cure="the head needs the model's $scale and $zero_point"
            )
        else:
            zero_point = _for_input("zero_point", head.zero_point or 0, name)
            tensors[name] = Tensor(
                name, shape, strides, dtype, _for_input("scale", head.scale, name), zero_point
            )
    return tensors


def _for_input(field: str, value: T | Mapping[str, T], name: str) -> T:
    if not isinstance(value, Mapping):
        return value
    values: Mapping[str, T] = value
    if name == "output" and len(values) == 1 and "protos" not in values:  # A lone tensor may go by any name.
        return next(iter(values.values()))
    if name not in values:
        raise InvalidInput(
            f"needs a value for {name!r}, got the names {checks.shown(list(values))}", field=field
        )
    return values[name]


def _read_prototypes(draft: Draft, head: HeadFields, protos: Tensor) -> None:
    images, count = draft.image_count, head.mask_count
    axes = (0, 3, 1, 2) if head.channels_last else (0, 1, 2, 3)
    shape = [protos.shape[axis] for axis in axes] if len(protos.shape) == 4 else []
    if shape[:2] != [images, count] or not all(0 < side <= 2**14 for side in shape[2:]):
        wanted = f"[{images}, h, w, {count}]" if head.channels_last else f"[{images}, {count}, h, w]"
        raise refuse_shape(protos, head, wanted, "check $mask_count and $channels_last")
    draft.prototypes = protos._replace(
        shape=tuple(shape), strides=tuple(protos.strides[axis] for axis in axes)
    )


def _read_classes(draft: Draft, head: HeadFields) -> None:
    job = draft.job
    class_count = job.scores.column_count if job.label_rule == LabelRule.COLUMN else job.id_limit
    if (background := head.background_class) is not None:
        if background >= class_count:
            raise checks.refuse("background_class", f"one of the {class_count} classes, from 0", background)
        job.has_background, job.background = True, background
    if isinstance(head.class_names, tuple) and (head.class_count or job.label_rule == LabelRule.COLUMN):
        named_count = class_count - (job.has_background and job.background == class_count - 1)
        if len(head.class_names) not in (named_count, class_count):
            raise InvalidInput(
                f"must name each of the head's {named_count} classes, got {len(head.class_names)} names",
                field="class_names",
                cure="for COCO's own ids, pass coco91"
                if named_count == 91
                else "or map each class to its name",
            )
