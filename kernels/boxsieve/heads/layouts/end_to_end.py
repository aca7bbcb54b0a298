"""YOLOv10 and YOLO26, whose rows need no suppression."""

from dataclasses import replace
from functools import partial

from boxsieve.heads.layouts import rows

LAYOUT = replace(
    rows.LAYOUT,
    name="end_to_end",
    read=partial(rows.read_rows, angle_last=True),
    families=r"yolo.?v?(26|10)",
    method="none",
)
