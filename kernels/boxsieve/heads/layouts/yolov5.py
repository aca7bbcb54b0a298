"""YOLOv5 and its kin, decoded: [B, N, 5+C+E]."""

from boxsieve.heads.channels import COCO_CLASS_COUNT, read_channels
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.layout import KEYPOINT_FIELDS, MASK_FIELDS, Layout, Tensors
from boxsieve.planning.plan import Draft


def _read(draft: Draft, head: HeadFields, tensors: Tensors) -> None:
    read_channels(draft, head, tensors["output"], channels_first=False)


LAYOUT = Layout(
    "yolov5",
    _read,
    {"output": 1},
    KEYPOINT_FIELDS | MASK_FIELDS | {"extras_first"},
    families=r"yolo.?v?7|yolo.?v?5.",
    rows_per_cell=(3, 1),
    class_count=COCO_CLASS_COUNT,
)
