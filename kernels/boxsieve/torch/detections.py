"""`postprocess` as a custom operator."""

import ast
import copy
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array, dtype_named, on_host
from boxsieve.basics.class_names import checked_class_names
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.head import Head, as_head
from boxsieve.heads.naming import listed_outputs
from boxsieve.heads.photos import input_picture
from boxsieve.heads.table import LAYOUTS
from boxsieve.planning.allocation import result_layout
from boxsieve.planning.options import Options
from boxsieve.postprocessing import pipeline
from boxsieve.postprocessing.options import as_options
from boxsieve.postprocessing.postprocessor import Postprocessor
from boxsieve.postprocessing.request import named_arrays, prepare
from boxsieve.results.detections import Detections, locate
from boxsieve.results.fields import FIELDS
from boxsieve.torch import calls

_NAMES = tuple(field.name for field in FIELDS)
_SIZES = "image_sizes"
_MOST_PREPARED = 16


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
    if not torch.compiler.is_compiling():
        head, options, option_fields = as_head(head), as_options(options, option_fields), {}
    wants_masks = option_fields.get("masks", options is None or getattr(options, "masks", True))
    if wants_masks and _has_masks(inputs, head):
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


def _has_masks(inputs: Any, head: Head | str) -> bool:
    outputs = listed_outputs(inputs)
    layout = LAYOUTS.get(head if isinstance(head, str) else head.layout)
    return bool(getattr(head, "mask_count", 0) or (layout and layout.has_query_masks and len(outputs) > 2))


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
        return _prepared.run(description, inputs, sizes)
    found = pipeline.postprocess(inputs, head, options, image_sizes=sizes)
    return [_as_tensor(getattr(found, name)) for name in _NAMES]


@_postprocess.register_fake
def _(tensors: Sequence[Tensor], description: str, sides: Sequence[int] | None) -> list[Tensor]:
    head, options, names = calls.read(description)
    inputs = {name: tensor for name, tensor in zip(names, tensors, strict=True) if name != _SIZES}
    inputs = named_arrays(inputs, head, lambda _, tensor: tensor)
    plan = prepare({name: _stand_in(tensor) for name, tensor in inputs.items()}, head, options).plan
    first = next(iter(inputs.values()))
    width = torch.library.get_ctx().new_dynamic_size() if plan.width is None else plan.width
    fakes = {
        name: first.new_empty(
            (first.shape[0], *[width] * (len(shape) > 1), *shape[2:]), dtype=_torch_dtype(dtype)
        )
        for name, shape, dtype, _ in result_layout(plan.outputs, 1, 1).placements
    }
    return [fakes[name] for name in _NAMES]


def _stand_in(tensor: Tensor) -> Array:
    """To plan by. A result's entries depend on neither images nor rows, so reading those adds no guard."""
    dtype = dtype_named(str(tensor.dtype).removeprefix("torch."))
    return np.broadcast_to(
        np.zeros((), dtype), [size if isinstance(size, int) else size.node.hint or 1 for size in tensor.shape]
    )


class _Prepared(threading.local):
    """A thread's `Postprocessor` for each kind of call on a GPU, with tensors that view its results."""

    captured: list[Postprocessor] = []  # noqa: RUF012 - a graph names their memory, and may outlive any thread.

    def __init__(self) -> None:
        self._by_kind: dict[object, tuple[Postprocessor, list[Tensor]]] = {}

    def run(self, description: str, inputs: Mapping[str, Tensor], sizes: Any) -> list[Tensor]:
        kind = (
            description,
            *((each.shape, each.stride(), each.dtype, each.device) for each in inputs.values()),
        )
        is_capturing = torch.cuda.is_current_stream_capturing()
        if kind not in self._by_kind:
            if is_capturing:
                raise InvalidInput(
                    "this call was not prepared", cure="make it once before capturing a CUDA graph"
                )
            if len(self._by_kind) == _MOST_PREPARED:
                del self._by_kind[next(iter(self._by_kind))]
            self._by_kind[kind] = Postprocessor(inputs, *calls.read(description)[:2]), []
        postprocessor, views = self._by_kind[kind]
        found = postprocessor(inputs, sizes)
        if not views:
            views += [torch.from_dlpack(getattr(found, name)) for name in _NAMES]
        if is_capturing and postprocessor not in self.captured:
            self.captured.append(postprocessor)
        return [view.clone() for view in views]


_prepared = _Prepared()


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
