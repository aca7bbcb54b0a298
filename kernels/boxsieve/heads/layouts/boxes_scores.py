"""Boxes [B, N, 4] or [B, N, C, 4] and scores [B, N, C]. With anchors [N, 4], the boxes are deltas."""

import numpy as np

from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields, is_rotated
from boxsieve.heads.layout import Layout, Tensors, check_batched, refuse_shape
from boxsieve.planning.job import BoxFormat
from boxsieve.planning.plan import Draft, Tensor


def read_pair(draft: Draft, head: HeadFields, tensors: Tensors, background_count: int = 0) -> None:
    boxes, scores = tensors["boxes"], tensors["scores"]
    check_batched(scores, head, "[B, N, C+1]" if background_count else "[B, N, C]")
    image_count, row_count, column_count = scores.shape
    if column_count <= background_count or head.class_count not in (None, column_count - background_count):
        columns = head.class_count + background_count if head.class_count else "C, with a class"
        raise refuse_shape(
            scores, head, f"[B, N, {columns}]", "check $class_count, and that classes are the last axis"
        )

    shared, per_class = (
        [image_count, row_count, *middle, 4 + is_rotated(head)] for middle in ([], [column_count])
    )
    if list(boxes.shape) not in (shared, per_class, [image_count, row_count, 1, shared[-1]]):
        cure = "if scores is [B, C, N], transpose it" if boxes.shape[1:2] == (column_count,) else ""
        raise refuse_shape(boxes, head, f"{shared} or {per_class} to match scores {list(scores.shape)}", cure)

    draft.set_extent(image_count, row_count, column_count)
    draft.attach("boxes", boxes, (0, 1, -1), 0, 4)
    draft.attach("scores", scores, (0, 1, 2))
    draft.job.box_class_stride = boxes.strides[2] if list(boxes.shape) == per_class else 0
    draft.job.angle_offset = 4 * boxes.strides[-1]
    if "anchors" in tensors:
        _read_anchors(draft, head, tensors["anchors"], row_count)
    elif head.variances is not None:
        raise InvalidInput(
            'the head has variances, but inputs has no "anchors"', cure="pass them, or unset $variances"
        )


def _read_anchors(draft: Draft, head: HeadFields, anchors: Tensor, row_count: int) -> None:
    if anchors.shape not in ((row_count, 4), (1, row_count, 4)):
        raise refuse_shape(anchors, head, f"[{row_count}, 4], one for each row of scores")
    if is_rotated(head):
        raise InvalidInput(
            "anchors cannot be rotated", cure="decode the deltas first, or choose another $box_format"
        )
    if head.box_format is None:
        draft.job.box_format = BoxFormat.CXCYWH
    draft.attach("anchors", anchors, (None, -2, -1))
    variances = head.variances or (1, 1)
    draft.job.variances[:] = np.repeat(variances, 4 // len(variances)).tolist()


LAYOUT = Layout(
    "boxes_scores",
    read_pair,
    {"boxes": 1, "scores": 1},
    frozenset(["variances"]),
    optional_inputs={"anchors": -2},
    families=r".*ssd|efficient.?nms",
    box_format="xyxy",
)
