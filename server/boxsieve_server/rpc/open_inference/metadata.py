"""A named model as the protocol describes one: its inputs and outputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boxsieve import Head
from boxsieve.engine import describe, packing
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

MASK_OUTPUTS = {
    "detection_mask_windows": TensorSpec((ANY_SIZE, ANY_SIZE, 4), np.dtype(np.int32)),
    "detection_mask_bits": TensorSpec((ANY_SIZE, ANY_SIZE), np.dtype(np.uint8)),
}
"""Whether a reply has these depends on the request's inputs and options."""

_PLATFORM = "boxsieve"

Specs = Mapping[str, TensorSpec]


class Description:
    """`outputs` leaves out those that are always empty, for which tools could not allocate memory."""

    def __init__(self, name: str, model: Model, max_images: int) -> None:
        inputs = model.inputs or _layouts_inputs(model.head)
        outputs = {output: spec for output, spec in _outputs(model).items() if 0 not in spec.shape}
        self.outputs = tuple(name for name in outputs if name not in MASK_OUTPUTS)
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


def _layouts_inputs(head: Head) -> Specs:
    dtype = np.float32 if head.scale is None else np.int8
    return {
        name: TensorSpec(shape, np.dtype(np.float32 if name in ("anchors", "count") else dtype))
        for name, shape in describe(head).inputs.items()
    }


def _outputs(model: Model) -> Specs:
    """The number of detections is left free, since a request can change max_detections."""
    fields = packing.field_specs(*describe(model.head).sizes)
    specs = {name: TensorSpec((ANY_SIZE, *(shape or [1])), dtype) for name, (dtype, shape) in fields.items()}
    outputs = {output: specs[field] for output, field in OUTPUT_FIELDS.items()}
    if model.head.class_names is not None:
        outputs["detection_names"] = TensorSpec((ANY_SIZE, ANY_SIZE), np.dtype(object))
    has_masks = model.head.mask_count or {"masks", "pred_masks"} & set(model.inputs or ())
    return outputs | (MASK_OUTPUTS if has_masks and model.options.masks else {})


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
