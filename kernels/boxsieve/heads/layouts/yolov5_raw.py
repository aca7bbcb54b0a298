"""YOLOv5 cut before its decode: for each stride and anchor, logits of a box, objectness and classes."""

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads import grids
from boxsieve.heads.channels import COCO_CLASS_COUNT, count_extras, read_channels, yolo_class_count
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.grids import Grid, Map
from boxsieve.heads.layout import MASK_FIELDS, Layout, Tensors, refuse_shape
from boxsieve.planning.job import GridRule
from boxsieve.planning.plan import Draft, Tensor


def _check(head: HeadFields) -> None:
    grids.check_grid_head(head, "yolov5")
    if head.anchor_sizes is None:
        raise InvalidInput("a yolov5_raw head's boxes are multiples of anchors", cure="set $anchor_sizes")
    if head.activation == "softmax":
        raise checks.refuse("activation", "sigmoid, or none for maps that have been through one", "softmax")


def _read(draft: Draft, head: HeadFields, tensors: Tensors) -> None:
    anchors = np.array(head.anchor_sizes, np.float32)
    stride_count, anchor_count, _ = anchors.shape
    if grids.is_joined(tensors):
        read_channels(draft, head, *tensors.values(), channels_first=False)
        found = grids.stated_grids(head, grids.cells_covering)
    else:
        found = _read_maps(draft, head, [_by_anchor(head, each, anchor_count) for each in tensors.values()])
    if len(found) != stride_count:
        rule = f"pairs for each of the {len(found)} strides"
        raise checks.refuse("anchor_sizes", rule, head.anchor_sizes, "or pass a map for each")
    grids.set_grids(draft, head, found, anchor_count)
    draft.attach_table("anchor_sizes", anchors, (0, 1, 2))
    draft.job.grid_rule = GridRule.ANCHORS


def _by_anchor(head: HeadFields, tensor: Tensor, anchor_count: int) -> Map:
    """As [B, A, h, w, channels]."""
    if len(tensor.shape) != 5:
        _, channel_axis, line_axis, cell_axis = given = grids.as_map(head, tensor)
        width, left_over = divmod(given.channel_count, anchor_count)
        if left_over:
            wanted = given.form.format(f"{anchor_count}*(5+C+E)")
            raise refuse_shape(tensor, head, wanted, "check $anchor_sizes and $channels_last")
        shape, strides = tensor.shape, tensor.strides
        step = strides[channel_axis]
        tensor = tensor._replace(
            shape=(shape[0], anchor_count, shape[line_axis], shape[cell_axis], width),
            strides=(strides[0], width * step, strides[line_axis], strides[cell_axis], step),
        )
    if tensor.shape[1] != anchor_count:
        raise refuse_shape(tensor, head, f"[B, {anchor_count}, h, w, 5+C+E]", "check $anchor_sizes")
    return Map(tensor, 4, 2, 3)


def _read_maps(draft: Draft, head: HeadFields, maps: list[Map]) -> list[Grid]:
    by_grid, class_count, first = grids.maps_by_grid(head, maps), yolo_class_count(head), maps[0]
    if len(by_grid) < len(maps) or len({each.channel_count for each in maps}) > 1:
        shapes = ", ".join(str(list(each.tensor.shape)) for each in maps)
        raise InvalidInput(f"inputs must be one map for each stride, all with as many channels, got {shapes}")
    draft.job.extras.column_count = count_extras(head, first.tensor, first.channel_count - 5, 5, first.form)
    for at, (each,) in enumerate(by_grid.values()):
        grids.attach_map(draft, at, "boxes", each, 0, 4)
        grids.attach_map(draft, at, "scores", each, 5, class_count)
        draft.job.maps[at].anchor_stride = each.tensor.strides[1]
    draft.attach("objectness", first.tensor, (0, 3, 4), 4, 1)
    image_count, anchor_count = first.tensor.shape[:2]
    draft.set_extent(
        image_count, anchor_count * sum(grid.height * grid.width for grid in by_grid), class_count
    )
    return list(by_grid)


LAYOUT = Layout(
    "yolov5_raw",
    _read,
    {"output": 1},
    MASK_FIELDS | {"strides", "anchor_sizes"},
    _check,
    takes_maps=True,
    has_grids=True,
    class_count=COCO_CLASS_COUNT,
    activation="sigmoid",
)
