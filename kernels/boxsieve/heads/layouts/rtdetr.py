"""RT-DETR and the other DETRs that score each class by a sigmoid, and have no background."""

from boxsieve.heads.layout import Layout
from boxsieve.heads.layouts.boxes_scores import read_pair

LAYOUT = Layout(
    "rtdetr",
    read_pair,
    {"boxes": 1, "scores": 1},
    families=r"(rt|rf|lw|deformable|conditional).?detr|d.?fine",
    activation="sigmoid",
    normalized=True,
    resize=lambda _: "stretch",
    method="none",
)
