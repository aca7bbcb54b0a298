"""Arrays with the shapes and types of a model's outputs, to plan by."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from boxsieve.basics.arrays import Array, dtype_named
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.grids import list_grids
from boxsieve.heads.head import Head
from boxsieve.heads.onnx_files import shape_of
from boxsieve.heads.table import LAYOUTS, with_defaults

_USUAL_INPUT_SIZE = (640, 640)


def example_outputs(model: Any, head: Head) -> list[Array]:
    """From the shapes that the model declares, where they leave only the batch and the rows open."""
    outputs = model.graph.output
    shapes, layout = [shape_of(each) for each in outputs], LAYOUTS[head.layout]
    if layout.dense and len(outputs) > 1:  # Each may have the rows of another stride, and then no batch.
        is_told = all(shape and 0 not in shape[len(shape) > 2 :] for shape in shapes)
    else:
        is_told = all(shape and shape[1:].count(0) <= 1 for shape in shapes)
    if not is_told:
        return _outputs_for_blank_input(model, head)
    grids = list_grids(with_defaults(head).with_fields(input_size=head.input_size or _USUAL_INPUT_SIZE))
    rows = sum(grid.row_count for grid in grids) * max(layout.rows_per_cell, default=1)
    # Anchors have a row each.
    rows = next((shape[0] for shape in shapes if len(shape) == 2 and shape[0] > 1 and shape[1] == 4), rows)
    return [
        np.broadcast_to(np.zeros((), _dtype(each)), [shape[0] or 1, *(size or rows for size in shape[1:])])
        for each, shape in zip(outputs, shapes, strict=True)
    ]


def _dtype(value: Any) -> Any:
    element_type = value.type.tensor_type.elem_type
    if not element_type:
        raise InvalidInput(f"the model does not say that {value.name!r} is a tensor, and of which type")
    if element_type == onnx.TensorProto.BFLOAT16:  # Older releases of onnx call it float32.
        return dtype_named("bfloat16")
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element_type))


def _outputs_for_blank_input(model: Any, head: Head) -> list[Array]:
    try:
        import onnxruntime
    except ImportError:
        problem = "the model does not declare its outputs' shapes, so it must be run once"
        raise InvalidInput(problem, cure="install the package onnxruntime") from None

    weights = {each.name for each in model.graph.initializer}
    blank = {
        each.name: np.zeros(_input_shape(shape_of(each), head.input_size or _USUAL_INPUT_SIZE), _dtype(each))
        for each in model.graph.input
        if each.name not in weights
    }
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        return list(session.run(None, blank))
    except Exception as error:  # Its errors have no base class of their own.
        raise InvalidInput(
            f"the model does not declare its outputs' shapes, and failed on a blank input: {error}",
            cure="check $input_size, or export it with fixed sizes",
        ) from None


def _input_shape(declared: Sequence[int], size: tuple[int, int]) -> list[int]:
    usual = [1] * len(declared)
    if len(declared) == 4:
        usual = [1, *size, 3] if declared[3] in (1, 3) else [1, 3, *size]
    return [given or otherwise for given, otherwise in zip(declared, usual, strict=True)]
