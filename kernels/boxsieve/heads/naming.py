"""Finds a head's inputs in whatever a runtime returned: an array, a list, a tuple or a mapping."""

from collections.abc import Callable, Mapping
from typing import Any

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.layout import label
from boxsieve.heads.layouts import LAYOUTS
from boxsieve.planning.job import Job, View
from boxsieve.running.inputs import as_array

_DETR_NAMES = {"pred_boxes": "boxes", "logits": "scores", "pred_logits": "scores"}
_VIEW_NAMES = {field[0] for field in Job._fields_ if field[1] is View} - {"boxes", "scores"} | {"protos"}


def _shape(value: Any) -> tuple[int, ...]:
    return tuple(getattr(value, "shape", ()))


def _holds_batches(value: Any) -> bool:
    """As against a list of images, or of numbers, which is one tensor."""
    first = value[0] if isinstance(value, list | tuple) and value else None
    return len(_shape(first)) >= 3 or (isinstance(first, tuple) and _holds_batches(first))


def listed_outputs(inputs: Any) -> Mapping[str, Any]:
    """A model's outputs, by name or position. A lone tensor is named ""."""
    if isinstance(inputs, Mapping):
        if "pred_boxes" in inputs:  # transformers adds hidden states and more.
            return {ours: inputs[theirs] for theirs, ours in _DETR_NAMES.items() if theirs in inputs}
        return inputs
    if not _holds_batches(inputs):
        return {"": inputs}
    # A model of ultralytics' returns its outputs, then a list or dict of what training needs.
    if len(inputs) == 2 and isinstance(inputs[1], list | Mapping):
        return listed_outputs(inputs[0])
    return {str(position): value for position, value in enumerate(inputs)}


def named_arrays(
    inputs: Any, head: HeadFields, take: Callable[[str, Any], Array] = as_array
) -> dict[str, Array]:
    """The inputs under the layout's own names. Maps keep the names or positions that they came with."""
    layout = LAYOUTS[head.layout]
    if "output" not in layout.row_axes:
        found = _pair(listed_outputs(inputs), head)
    elif hasattr(inputs, "shape") and not head.mask_count:
        return {"output": take("inputs", inputs)}
    else:
        outputs = dict(listed_outputs(inputs))
        protos = {"protos": outputs.pop(_name_of_prototypes(outputs, head))} if head.mask_count else {}
        if len(outputs) == 1:
            found = {"output": outputs.popitem()[1]} | protos
        elif layout.takes_maps and outputs:
            found = {_map_name(str(name)): value for name, value in outputs.items()} | protos
        else:
            raise InvalidInput(
                f"inputs for the layout {head.layout} must be one tensor, got {_described(outputs)}",
                cure="pass only the detection output, or set $mask_count if another holds prototypes",
            )
    return {name: take(label(name), value) for name, value in found.items()}


def _map_name(name: str) -> str:
    """A plan binds its own tables beside the inputs, each under the name of its view in the job."""
    if name in _VIEW_NAMES:
        raise InvalidInput(f"a map must not be named {name}, which boxsieve uses itself", cure="rename it")
    return name


def _described(outputs: Mapping[str, Any]) -> str:
    return checks.shown([f"{name} {list(_shape(value))}".strip() for name, value in outputs.items()])


def _name_of_prototypes(outputs: Mapping[str, Any], head: HeadFields) -> str:
    """Among maps with as many channels, they are the finest."""
    if "protos" in outputs:
        return "protos"
    maps = {name: _shape(value) for name, value in outputs.items() if len(_shape(value)) == 4}
    if not maps or len(outputs) < 2:
        raise InvalidInput(
            f"needs the prototypes beside the detections, got {_described(outputs)}",
            field="mask_count",
            cure="pass (output, protos)",
        )
    channel_axis = 3 if head.channels_last else 1
    return max(maps, key=lambda name: (maps[name][channel_axis] == head.mask_count, maps[name][2]))


def _pair(outputs: Mapping[str, Any], head: HeadFields) -> dict[str, Any]:
    optional = LAYOUTS[head.layout].optional_inputs
    if {"boxes", "scores"} <= outputs.keys() <= {"boxes", "scores", *optional}:
        return {name: outputs[name] for name in ("boxes", "scores", *optional) if name in outputs}
    if outputs.keys() == {"0", "1"}:
        narrow = [name for name, value in outputs.items() if _shape(value)[-1:] == (4,)]
        if len(narrow) == 1 and head.box_format != "cxcywhr":
            return {"boxes": outputs[narrow[0]], "scores": outputs["1" if narrow == ["0"] else "0"]}
    anchors = ', and "anchors" if the boxes are deltas' if optional else ""
    raise InvalidInput(
        f'inputs for the layout {head.layout} must be {{"boxes": ..., "scores": ...}}{anchors}, got '
        f"{_described(outputs)}"
    )
