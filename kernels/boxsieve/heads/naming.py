"""Lists the tensors in whatever a runtime returned: an array, a list, a tuple or a mapping."""

from collections.abc import Iterator, Mapping
from typing import Any

from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.table import LAYOUTS
from boxsieve.planning.plan import TABLE_NAMES

_DETR_NAMES = {"pred_boxes": "boxes", "logits": "scores", "pred_logits": "scores"}
_DETR_NAMES |= {"pred_masks": "masks", "masks": "masks"}


def label(name: str) -> str:
    """A tensor's name in a message."""
    return "inputs" if name == "output" else f"input {name}" if name.isdecimal() else name


def _shape(value: Any) -> tuple[int, ...]:
    shape = getattr(value, "shape", ())
    return tuple(shape() if callable(shape) else shape)  # ONNX Runtime's values have a method.


def _holds_tensors(value: Any) -> bool:
    """As against a list of images, or of numbers, which is one tensor."""
    if not isinstance(value, list | tuple) or not value:
        return False
    shapes = set(map(_shape, value))
    is_unbatched = len(shapes) > 1 and () not in shapes and len({shape[-1] for shape in shapes}) > 1
    return len(_shape(value[0])) >= 3 or is_unbatched or _holds_tensors(value[0])


def _flattened(outputs: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    """A list with a tensor for each stride becomes "boxes.0", "boxes.1" and so on."""
    for name, value in outputs.items():
        if _holds_tensors(value):
            yield from ((f"{name}.{position}", each) for position, each in enumerate(value))
        else:
            yield str(name), value


def listed_outputs(inputs: Any) -> Mapping[str, Any]:
    """A model's outputs, by name or position. A lone tensor is named ""."""
    if isinstance(inputs, Mapping):
        if "pred_boxes" in inputs:  # transformers adds hidden states and more.
            return {ours: inputs[theirs] for theirs, ours in _DETR_NAMES.items() if theirs in inputs}
        return dict(_flattened(inputs))
    if not _holds_tensors(inputs):
        return {"": inputs}
    # A model of ultralytics' returns its rows, then a list or dict of what training needs.
    if len(inputs) == 2 and isinstance(inputs[1], list | Mapping) and not isinstance(inputs[0], list):
        first = inputs[0][0] if isinstance(inputs[0], tuple) else inputs[0]
        if len(_shape(first)) != 4:
            return listed_outputs(inputs[0])
    return dict(_flattened(dict(enumerate(inputs))))


def mask_input(head: HeadFields) -> str | None:
    """The name of the input that a head's masks come from."""
    return "protos" if head.mask_count else "masks" if LAYOUTS[head.layout].has_query_masks else None


def takes_masks(outputs: Mapping[str, Any], head: HeadFields | str) -> bool:
    """From names alone, in plain Python that torch.compile can follow."""
    layout = LAYOUTS.get(head if isinstance(head, str) else head.layout)
    return bool(getattr(head, "mask_count", 0) or (layout and layout.has_query_masks and len(outputs) > 2))


def named_outputs(inputs: Any, head: HeadFields) -> dict[str, Any]:
    """As `listed_outputs`, but masks have the name of `mask_input`, and a lone other tensor is "output"."""
    if hasattr(inputs, "shape"):
        return {"output": inputs}
    outputs, masks = dict(listed_outputs(inputs)), {}
    if (name := mask_input(head)) and (given := name if name in outputs else _find_masks(outputs, head)):
        masks[name] = outputs.pop(given)
    if len(outputs) == 1:
        return {"output": outputs.popitem()[1]} | masks
    for name in TABLE_NAMES & outputs.keys():
        raise InvalidInput(f"an input must not be named {name}, which boxsieve uses itself", cure="rename it")
    return outputs | masks


def _find_masks(outputs: Mapping[str, Any], head: HeadFields) -> str | None:
    """By shape. Among maps with as many channels as the prototypes have, they are the finest."""
    if len(outputs) < (2 if head.mask_count else 3):
        return None
    maps = {name: _shape(value) for name, value in outputs.items() if len(_shape(value)) == 4}
    channel_axis = 3 if head.channels_last else 1
    return max(
        maps, key=lambda name: (maps[name][channel_axis] == head.mask_count, maps[name][2]), default=None
    )
