"""YOLOv8 cut before its decode: bins for each side of a box, and class logits."""

from boxsieve.basics.errors import InvalidInput
from boxsieve.heads import grids
from boxsieve.heads.channels import (
    COCO_CLASS_COUNT,
    USUAL_BIN_COUNT,
    count_extras,
    read_channels,
    yolo_class_count,
)
from boxsieve.heads.fields import HeadFields, named_extra_count
from boxsieve.heads.grids import Map
from boxsieve.heads.layout import MASK_FIELDS, Layout, Tensors
from boxsieve.planning.job import BoxFormat, GridRule
from boxsieve.planning.plan import Draft


def _read(draft: Draft, head: HeadFields, tensors: Tensors) -> None:
    job, box_width = draft.job, 4 * (head.bin_count or USUAL_BIN_COUNT)
    job.grid_rule, job.box_format = GridRule.BINS, BoxFormat.XYXY
    if grids.is_joined(tensors):
        read_channels(draft, head, *tensors.values(), channels_first=True, box_width=box_width)
        return grids.set_grids(draft, head, grids.stated_grids(head, grids.cells_covering))

    by_grid = grids.maps_by_grid(head, [grids.as_map(head, tensor) for tensor in tensors.values()])
    class_count, extra_counts = yolo_class_count(head), set()
    for at, maps in enumerate(by_grid.values()):
        boxes, scores = _boxes_and_scores(head, maps, box_width)
        start = box_width if scores is boxes else 0
        extra_counts.add(count_extras(head, scores.tensor, scores.channel_count - start, start, scores.form))
        grids.attach_map(draft, at, "boxes", boxes, 0, box_width)
        grids.attach_map(draft, at, "scores", scores, start, class_count)
    if len(extra_counts) > 1:
        raise InvalidInput(f"every stride's maps must have as many extras, got {sorted(extra_counts)}")
    job.extras.column_count = extra_counts.pop()
    draft.set_extent(boxes.tensor.shape[0], sum(grid.height * grid.width for grid in by_grid), class_count)
    return grids.set_grids(draft, head, list(by_grid))


def _boxes_and_scores(head: HeadFields, maps: list[Map], box_width: int) -> tuple[Map, Map]:
    """Where their channels cannot tell them apart, they come as boxes, classes and the classes' sum."""
    if len(maps) == 1:
        return maps[0], maps[0]
    boxes = next((each for each in maps if each.channel_count == box_width), None)
    others = sorted((each for each in maps if each is not boxes), key=lambda each: -each.channel_count)
    widths = [each.channel_count for each in others]
    # With one class, a map of one channel may be the scores, and the wider map their extras.
    has_sum = widths[1:] == [1] and (yolo_class_count(head) > 1 or widths[0] == 1 + named_extra_count(head))
    if boxes is None or not (len(others) == 1 or has_sum):
        raise InvalidInput(
            f"a stride must have one map, or a map of {box_width} box channels and one of classes, got "
            f"{', '.join(str(list(each.tensor.shape)) for each in maps)}",
            cure="check $bin_count and $class_count, and join any map of extras to that of its classes",
        )
    return boxes, others[0]


LAYOUT = Layout(
    "yolov8_raw",
    _read,
    {"output": 2},
    MASK_FIELDS | {"strides", "bin_count", "keypoint_count", "keypoint_dims"},
    lambda head: grids.check_grid_head(head, "yolov8"),
    takes_maps=True,
    has_grids=True,
    class_count=COCO_CLASS_COUNT,
    activation="sigmoid",
)
