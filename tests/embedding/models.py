"""ONNX models that hand on their inputs as a detector's outputs, and sessions that have the operator."""

from types import SimpleNamespace

import numpy as np
import onnxruntime
from onnx import helper

import boxsieve.onnx
from boxsieve.heads.naming import listed_outputs


def passing_on(inputs, free_sizes=()):
    """The model, and what to feed it. Each of `free_sizes` becomes a size that the model leaves open."""
    arrays = {name or "output0": array for name, array in listed_outputs(inputs).items()}

    def declared(name, array):
        shape = [f"free_{size}" if size in free_sizes else size for size in array.shape]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)

    graph = helper.make_graph(
        [helper.make_node("Identity", [f"fed_{name}"], [name]) for name in arrays],
        "detector",
        [declared(f"fed_{name}", array) for name, array in arrays.items()],
        [declared(name, array) for name, array in arrays.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return model, {f"fed_{name}": array for name, array in arrays.items()}


def session_of(model, thread_count=1):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = thread_count, 4
    options.register_custom_ops_library(boxsieve.onnx.library_path())
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def _fed_value(array):
    """NumPy has no bfloat16 of its own."""
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array, element_type)


def run(session, feeds, image_sizes=None):
    arrays = {name: np.ascontiguousarray(array) for name, array in feeds.items()}
    if image_sizes is not None:
        arrays["image_sizes"] = np.array(image_sizes, np.int32).reshape(-1, 2)
    values = session.run(None, {name: _fed_value(array) for name, array in arrays.items()})
    return SimpleNamespace(
        **{each.name: value for each, value in zip(session.get_outputs(), values, strict=True)}
    )


def through_onnx(inputs, head, options=None, *, image_sizes=None, **fields):
    model, feeds = passing_on(inputs)
    appended = boxsieve.onnx.append(model, head, options, image_sizes=image_sizes is not None, **fields)
    return run(session_of(appended), feeds, image_sizes)
