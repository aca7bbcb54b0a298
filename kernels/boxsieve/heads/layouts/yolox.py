"""YOLOX: as yolov5, with boxes still relative to their cell."""

from operator import floordiv

from boxsieve.heads.channels import COCO_CLASS_COUNT, read_channels
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.grids import check_grid_head, set_grids, stated_grids
from boxsieve.heads.layout import Layout, Tensors
from boxsieve.planning.job import GridRule
from boxsieve.planning.plan import Draft


def _check(head: HeadFields) -> None:
    check_grid_head(
        head, "yolov5", ', and for photo coordinates ${resize="top_left"}, which is how YOLOX pads'
    )


def _read(draft: Draft, head: HeadFields, tensors: Tensors) -> None:
    read_channels(draft, head, tensors["output"], channels_first=False)
    set_grids(draft, head, stated_grids(head, floordiv))
    draft.job.grid_rule = GridRule.OFFSETS


LAYOUT = Layout(
    "yolox",
    _read,
    {"output": 1},
    frozenset(["strides"]),
    _check,
    families=r"yolo.?x.",
    has_grids=True,
    upstream_resize="top_left",
    class_count=COCO_CLASS_COUNT,
)
