"""What a head alone says of its model, for those who have none of its tensors yet."""

from typing import Any, NamedTuple

from boxsieve.heads.fields import HeadFields, count_extras, is_rotated
from boxsieve.heads.matching import axis_orders
from boxsieve.heads.runs import least_width
from boxsieve.heads.table import LAYOUTS, has_background, with_defaults
from boxsieve.results.fields import Sizes

ANY_SIZE = -1


class Description(NamedTuple):
    inputs: dict[str, tuple[int, ...]]  # the shapes of its usual export, with the rows of all strides joined
    sizes: Sizes
    score_columns: int | None
    resize: str
    option_defaults: dict[str, Any]


def describe(given: HeadFields) -> Description:
    layout, head = LAYOUTS[given.layout], with_defaults(given)
    forms = [form for form in layout.forms if not any("centre" in spec.runs for spec in form)]
    has_anchors = head.variances and not layout.dense
    inputs = {}
    for spec in forms[-1 if has_anchors else 0]:
        width = (
            least_width(head, spec)
            if spec.runs[0] in ("box", "anchor") and spec.name != "output"
            else ANY_SIZE
        )
        inputs[spec.name] = tuple(width if axis == "K" else ANY_SIZE for axis in axis_orders(head, spec)[0])
    if head.mask_count:
        inputs["protos"] = (ANY_SIZE,) * 4
    sizes = Sizes(is_rotated(head), count_extras(head), head.keypoint_count)
    if "coding" in layout.fields:  # Its tensors tell its keypoints.
        sizes = Sizes(False, ANY_SIZE, head.keypoint_count or ANY_SIZE)
    score_columns = head.class_count and head.class_count + has_background(head)
    return Description(
        inputs,
        sizes,
        score_columns,
        str(head.resize),
        {"method": layout.method, "multi_label": layout.multi_label},
    )
