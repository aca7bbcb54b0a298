"""`Layout`: all that boxsieve knows about one way of arranging a detector's output."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields
from boxsieve.planning.plan import Draft, Tensor

COMMON_FIELDS = frozenset(
    ("class_count", "class_names", "background_class", "activation", "scale", "zero_point")
) | {"input_size", "resize", "box_format", "normalized"}
KEYPOINT_FIELDS = frozenset(("keypoint_count", "keypoint_dims", "keypoints_normalized"))
MASK_FIELDS = frozenset(("mask_count", "channels_last"))

Tensors = Mapping[str, Tensor]


@dataclass(frozen=True)
class Layout:
    name: str
    read: Callable[[Draft, HeadFields, Tensors], None]  # checks the shapes, and attaches the views
    row_axes: Mapping[str, int]  # its inputs, and the axis of each along which rows run
    fields: frozenset[str] = frozenset()  # those of `Head` that it honours, beside the common ones
    check: Callable[[HeadFields], None] = lambda _: None
    optional_inputs: Mapping[str, int] = field(default_factory=dict)
    families: str = ""  # a pattern for the names of models that use it
    takes_maps: bool = False  # a map for each stride, under any names, in place of its one input
    has_grids: bool = False  # boxes are relative to their cell, so always in pixels
    rows_per_cell: tuple[int, ...] = ()  # what a decoded export has, where its rows tell its input's size
    background_last: bool = False  # so a list with an entry for each class may leave the last one out
    upstream_resize: str = ""  # where its own code does otherwise than the default below

    # What an unset field or option means
    class_count: int | None = None
    box_format: str = "cxcywh"
    activation: str = "none"
    normalized: bool = False
    resize: Callable[[HeadFields], str] = lambda _: "letterbox"
    method: str = "greedy"


def label(name: str) -> str:
    return "inputs" if name == "output" else name


def refuse_shape(tensor: Tensor, head: HeadFields, wanted: str, cure: str = "") -> InvalidInput:
    return InvalidInput(
        f"{label(tensor.name)} for the layout {head.layout} must have shape {wanted}, "
        f"got {list(tensor.shape)}",
        cure=cure,
    )


def check_batched(tensor: Tensor, head: HeadFields, wanted: str) -> None:
    if len(tensor.shape) != 3:
        cure = "for one image, add the batch axis with array[None]" if len(tensor.shape) == 2 else ""
        raise refuse_shape(tensor, head, wanted, cure)
