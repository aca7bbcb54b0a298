"""YOLOv8 and its successors, decoded: [B, 4+C+E, N]."""

from boxsieve.heads.channels import COCO_CLASS_COUNT, read_channels
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.layout import KEYPOINT_FIELDS, MASK_FIELDS, Layout, Tensors
from boxsieve.planning.plan import Draft


def _read(draft: Draft, head: HeadFields, tensors: Tensors) -> None:
    read_channels(draft, head, tensors["output"], channels_first=True)


LAYOUT = Layout(
    "yolov8",
    _read,
    {"output": 2},
    KEYPOINT_FIELDS | MASK_FIELDS | {"extras_first"},
    families=r"yolo.?v?(9|11|12)|yolo.?v?8.|pose|seg|obb|oriented",
    rows_per_cell=(1,),
    class_count=COCO_CLASS_COUNT,
)
