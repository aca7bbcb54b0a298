"""A named model as the protocol describes one: its inputs and outputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boxsieve import Head
from boxsieve.engine import LAYOUTS, is_rotated, named_extra_count, packing
from boxsieve_protos.inference import messages_pb2 as pb
from boxsieve_server.config.models import ANY_SIZE, Model, TensorSpec
from boxsieve_server.rpc.open_inference.tensors import DATATYPES

VERSION = "1"
OUTPUT_FIELDS = {
    "num_detections": "counts",
    **{f"detection_{name}": name for name, (_, shape) in packing.field_specs().items() if shape},
    **{name: name for name, (_, shape) in packing.field_specs().items() if not shape and name != "counts"},
}
"""The field of `Detections` that each output holds. The first four names are TensorRT's EfficientNMS's."""

_PLATFORM = "boxsieve"

Specs = Mapping[str, TensorSpec]


class Description:
    """`outputs` leaves out those that are always empty, for which tools could not allocate memory."""

    def __init__(self, name: str, model: Model, max_images: int) -> None:
        inputs = model.inputs or _layouts_inputs(model.head)
        outputs = {output: spec for output, spec in _outputs(model).items() if 0 not in spec.shape}
        self.outputs = tuple(outputs)
        self.metadata = pb.ModelMetadataResponse(
            name=name,
            versions=[VERSION],
            platform=_PLATFORM,
            inputs=_listed(inputs),
            outputs=_listed(outputs),
        )
        batched = "anchors" not in inputs and all(spec.shape[0] == ANY_SIZE for spec in inputs.values())
        self.config = pb.ModelConfig(
            name=name,
            platform=_PLATFORM,
            max_batch_size=max_images if batched else 0,
            input=_configured(inputs, batched),
            output=_configured(outputs, batched),
        )


def _batch_of(dtype: Any, *sizes: int) -> TensorSpec:
    return TensorSpec((ANY_SIZE, *sizes), np.dtype(dtype))


def attached_outputs(head: Head) -> Specs:
    """The outputs that only some heads have."""
    specs = {} if head.class_names is None else {"detection_names": _batch_of(object, ANY_SIZE)}
    if head.mask_count:
        specs["detection_mask_windows"] = _batch_of(np.int32, ANY_SIZE, 4)
        specs["detection_mask_bits"] = _batch_of(np.uint8, ANY_SIZE)
    return specs


def _layouts_inputs(head: Head) -> Specs:
    dtype = np.float32 if head.scale is None else np.int8
    if "output" in LAYOUTS[head.layout].row_axes:
        protos = {"protos": _batch_of(dtype, ANY_SIZE, ANY_SIZE, ANY_SIZE)} if head.mask_count else {}
        return {"output": _batch_of(dtype, ANY_SIZE, ANY_SIZE)} | protos
    inputs = {
        "boxes": _batch_of(dtype, *packing.field_specs(is_rotated(head))["boxes"][1]),
        "scores": _batch_of(dtype, ANY_SIZE, ANY_SIZE),
    }
    return inputs | ({"anchors": TensorSpec((ANY_SIZE, 4), np.dtype(np.float32))} if head.variances else {})


def _extra_count(model: Model) -> int:
    head = model.head
    if plan := model.stated_plan():
        return dict(plan.outputs)["extras"][0]
    if "output" not in (layout := LAYOUTS[head.layout]).row_axes:
        return 0
    # Without class_count, a YOLO tensor has no channels but those that its head accounts for.
    return named_extra_count(head) if layout.class_count and head.class_count is None else ANY_SIZE


def _outputs(model: Model) -> Specs:
    """The number of detections is left free, since a request can change max_detections."""
    fields = packing.field_specs(is_rotated(model.head), _extra_count(model), model.head.keypoint_count)
    specs = {name: _batch_of(dtype, *shape or [1]) for name, (dtype, shape) in fields.items()}
    return {output: specs[field] for output, field in OUTPUT_FIELDS.items()} | dict(
        attached_outputs(model.head)
    )


def _listed(specs: Specs) -> list[dict[str, Any]]:
    return [
        {"name": name, "datatype": DATATYPES[spec.dtype], "shape": spec.shape} for name, spec in specs.items()
    ]


def _configured(specs: Specs, batched: bool) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "data_type": f"TYPE_{DATATYPES[spec.dtype]}".replace("BYTES", "STRING"),
            "dims": spec.shape[batched:],
        }
        for name, spec in specs.items()
    ]
