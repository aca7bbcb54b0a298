"""`append`."""

import copy
import os
from collections.abc import Mapping
from typing import Any

import onnx
from onnx import helper

from boxsieve.basics import checks
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.head import Head, as_head
from boxsieve.heads.naming import named_outputs
from boxsieve.heads.onnx_examples import example_outputs
from boxsieve.heads.onnx_files import load_model
from boxsieve.onnx import graphs
from boxsieve.planning.allocation import result_layout
from boxsieve.planning.options import Options
from boxsieve.postprocessing.options import as_options
from boxsieve.postprocessing.saving import IMAGE_SIZES, program_text
from boxsieve.results.fields import FIELDS
from boxsieve.running.inputs import as_array

_DOMAIN = "boxsieve"


def append(
    model: Any,
    head: Head | str,
    options: Options | None = None,
    *,
    image_sizes: bool = False,
    outputs: Mapping[str, Any] | None = None,
    **option_fields: Any,
) -> Any:
    """Return a copy of an ONNX model whose outputs are the fields of `Detections`, by their names.

    ONNX Runtime runs it once `library_path()` is registered, and gets what `postprocess` would give.

    Args:
        model: A path or an `onnx.ModelProto`.
        image_sizes: Add the input "image_sizes", int32 [B, 2], for each photo's height and width.
        outputs: The head's inputs, where they are not simply all of the model's outputs. Each is the name of
            one of those, or a constant array: {"boxes": "deltas", "scores": "logits", "anchors": anchors}.
    """
    head, options = as_head(head), as_options(options, option_fields)
    if not isinstance(model, str | os.PathLike | onnx.ModelProto):
        raise checks.refuse("model", "the path of an ONNX file, or an onnx.ModelProto", model)
    model = (
        copy.deepcopy(model) if isinstance(model, onnx.ModelProto) else load_model(model, with_weights=True)
    )
    graph = model.graph
    if any(node.domain == _DOMAIN for node in graph.node):
        raise InvalidInput("the model already ends in boxsieve; append to the model that it was made from")
    keys = [each.name for each in graph.output] if outputs is None else _choose_outputs(graph, outputs)
    _free_names(graph, [field.name for field in FIELDS] + [IMAGE_SIZES] * bool(image_sizes))

    examples = example_outputs(model, head)
    values = {id(example): value for example, value in zip(examples, graph.output, strict=True)}
    arrays = named_outputs(dict(zip(keys, examples, strict=True)), head)
    text, names, plan = program_text(arrays, head, options, image_sizes)
    read = [values[id(arrays[name])] for name in names]
    inputs, batch = [value.name for value in read], _batch_size(read)
    if image_sizes:
        inputs.append(IMAGE_SIZES)
        graph.input.append(helper.make_tensor_value_info(IMAGE_SIZES, onnx.TensorProto.INT32, [batch, 2]))

    del graph.output[:]
    width = "detections" if plan.width is None else plan.width
    for name, shape, dtype, _ in result_layout(plan.outputs, 1, 1).placements:
        sizes = [batch, width, *shape[2:]][: len(shape)]
        graph.output.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), sizes)
        )
    fields = [each.name for each in graph.output]
    graph.node.append(
        helper.make_node("Postprocess", inputs, fields, "boxsieve", domain=_DOMAIN, program=text)
    )
    model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
    graphs.drop_unused(graph)
    return model


def _choose_outputs(graph: Any, outputs: Mapping[str, Any]) -> list[str]:
    """Makes them the graph's only outputs."""
    if not isinstance(outputs, Mapping):
        raise checks.refuse("outputs", "a mapping from the head's inputs to the model's outputs", outputs)
    declared, chosen = {each.name: each for each in graph.output}, []
    for key, source in outputs.items():
        if isinstance(source, str):
            chosen.append(declared[checks.choice(f"outputs[{key!r}]", source, declared)])
        else:
            constant = onnx.numpy_helper.from_array(
                as_array(key, source), graphs.unused_name(key, graphs.names_in(graph))
            )
            graph.initializer.append(constant)
            chosen.append(helper.make_tensor_value_info(constant.name, constant.data_type, constant.dims))
    del graph.output[:]
    graph.output.extend(chosen)
    return list(outputs)


def _free_names(graph: Any, wanted: list[str]) -> None:
    for name in set(wanted) & {each.name for each in graph.input}:
        raise InvalidInput(f"the model has an input named {name}, a name that boxsieve needs; rename it")
    taken = graphs.names_in(graph)
    graphs.rename(graph, {name: graphs.unused_name(name, taken) for name in wanted})


def _batch_size(values: list[Any]) -> int | str:
    shapes = [value.type.tensor_type.shape.dim for value in values]
    first = next((shape[0] for shape in shapes if len(shape) > 2), None)
    return "batch" if first is None else first.dim_param or max(first.dim_value, 0) or "batch"
