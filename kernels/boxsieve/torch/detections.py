"""`postprocess` as a custom operator."""

import ast
import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array, on_host
from boxsieve.basics.class_names import checked_class_names
from boxsieve.heads.head import Head, as_head
from boxsieve.heads.naming import listed_outputs, takes_masks
from boxsieve.heads.photos import input_picture
from boxsieve.planning.allocation import result_layout
from boxsieve.planning.options import Options
from boxsieve.postprocessing import pipeline
from boxsieve.postprocessing.options import as_options
from boxsieve.postprocessing.request import prepare
from boxsieve.results.detections import Detections, locate
from boxsieve.results.fields import FIELDS
from boxsieve.torch import calls, exporting

_NAMES = tuple(field.name for field in FIELDS)
_SIZES = "image_sizes"


def postprocess(
    inputs: Any,
    head: Head | str,
    options: Options | None = None,
    *,
    image_sizes: Any = None,
    **option_fields: Any,
) -> Detections:
    """As `boxsieve.postprocess`, with tensors in the result.

    To capture it in a CUDA graph, give it a `max_detections` and call it once beforehand. Masks are drawn
    only in eager mode: their size depends on the boxes.
    """
    if exporting.is_underway():
        return exporting.postprocess(inputs, as_head(head), as_options(options, option_fields), image_sizes)
    if not torch.compiler.is_compiling():
        head, options, option_fields = as_head(head), as_options(options, option_fields), {}
    wants_masks = option_fields.get("masks", options is None or options.masks)
    if wants_masks and takes_masks(listed_outputs(inputs), head):
        found: Detections = _with_masks(inputs, head, options, image_sizes, option_fields)
        return found
    tensors = {name: calls.detached(name, value) for name, value in listed_outputs(inputs).items()}
    sides = None
    if isinstance(image_sizes, Tensor):
        tensors[_SIZES] = image_sizes
    elif image_sizes is not None:
        sides = _sides(image_sizes)
    description = calls.describe(head, options, option_fields, list(tensors))
    outputs = _postprocess(list(tensors.values()), description, sides)
    names = None if isinstance(head, str) else head.class_names
    found = Detections(**dict(zip(_NAMES, outputs, strict=True)), class_names=names)
    if not torch.compiler.is_compiling():
        if image_sizes is None and (size := input_picture(as_head(head), 0)):
            image_sizes = [size] * outputs[0].shape[0]
        locate(found, copy.copy(image_sizes))
    return found


def _sides(image_sizes: Any) -> list[int]:
    if not torch.compiler.is_compiling():
        image_sizes = checks.each(_SIZES, image_sizes, checks.size)
    return [side for height, width in image_sizes for side in (height, width)]


@torch.compiler.disable
def _with_masks(
    inputs: Any, head: Head, options: Options | None, sizes: Any, fields: Mapping[str, Any]
) -> Detections:
    sizes = sizes.tolist() if isinstance(sizes, Tensor) else sizes
    return pipeline.postprocess(inputs, head, options, image_sizes=sizes, **fields).map_arrays(_as_tensor)


def _as_tensor(array: Array) -> Tensor:
    if not on_host(array):
        return torch.from_dlpack(array).clone()  # CuPy's pool knows nothing of the streams that torch uses.
    return (
        torch.from_numpy(array) if array.size else torch.empty(array.shape, dtype=_torch_dtype(array.dtype))
    )


def _torch_dtype(dtype: np.dtype[Any]) -> Any:
    return getattr(torch, dtype.name)


@torch.library.custom_op("boxsieve::postprocess", mutates_args=())
def _postprocess(tensors: Sequence[Tensor], description: str, sides: Sequence[int] | None) -> list[Tensor]:
    head, options, names = calls.read(description)
    inputs = dict(zip(names, tensors, strict=True))
    sizes = None if sides is None else list(zip(sides[::2], sides[1::2], strict=True))
    if _SIZES in inputs:
        sizes = inputs.pop(_SIZES).tolist()
    if options.max_detections is not None and all(tensor.is_cuda for tensor in inputs.values()):
        from boxsieve.postprocessing.into_tensors import run_into_tensors  # It loads CuPy.

        return [*map(run_into_tensors(prepare(inputs, head, options, image_sizes=sizes)).get, _NAMES)]
    found = pipeline.postprocess(inputs, head, options, image_sizes=sizes)
    return [_as_tensor(getattr(found, name)) for name in _NAMES]


@_postprocess.register_fake
def _(tensors: Sequence[Tensor], description: str, sides: Sequence[int] | None) -> list[Tensor]:
    head, options, names = calls.read(description)
    inputs = {name: tensor for name, tensor in zip(names, tensors, strict=True) if name != _SIZES}
    plan = prepare({name: calls.stand_in(tensor) for name, tensor in inputs.items()}, head, options).plan
    first = next(iter(inputs.values()))
    width = torch.library.get_ctx().new_dynamic_size() if plan.width is None else plan.width
    fakes = {
        name: first.new_empty(
            (first.shape[0], *[width] * (len(shape) > 1), *shape[2:]), dtype=_torch_dtype(dtype)
        )
        for name, shape, dtype, _ in result_layout(plan.outputs, 1, 1).placements
    }
    return [fakes[name] for name in _NAMES]


def _flatten(found: Detections) -> tuple[list[Any], Any]:
    """Names and masks are no tensors, so they go round a tree's leaves."""
    return [getattr(found, name) for name in _NAMES], (found.class_names, found.masks)


def _flatten_with_keys(found: Detections) -> tuple[list[tuple[Any, Any]], Any]:
    arrays, rest = _flatten(found)
    return list(zip(map(pytree.GetAttrKey, _NAMES), arrays, strict=True)), rest


def _load_context(text: str) -> tuple[Any, None]:
    names, _ = ast.literal_eval(text)
    return names and checked_class_names("class_names", names), None


pytree.register_pytree_node(
    Detections,
    _flatten,
    lambda arrays, rest: Detections(
        **dict(zip(_NAMES, arrays, strict=True)), class_names=rest[0], masks=rest[1]
    ),
    serialized_type_name="boxsieve.Detections",
    flatten_with_keys_fn=_flatten_with_keys,
    to_dumpable_context=repr,
    from_dumpable_context=_load_context,
)
