"""A box, a score and a class id in each row: [B, N, K]."""

from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields, is_rotated
from boxsieve.heads.layout import KEYPOINT_FIELDS, MASK_FIELDS, Layout, Tensors, check_batched, refuse_shape
from boxsieve.planning.job import LabelRule
from boxsieve.planning.plan import Draft


def _check(head: HeadFields) -> None:
    if head.activation == "softmax":
        problem = f"softmax needs a score per class, but a {head.layout} head has one score"
        raise InvalidInput(problem, field="activation")
    if head.angle_index is not None and not is_rotated(head):
        raise InvalidInput(
            "applies only to rotated boxes", field="angle_index", cure='set ${box_format="cxcywhr"}'
        )


def read_rows(draft: Draft, head: HeadFields, tensors: Tensors, *, angle_last: bool = False) -> None:
    output, start = tensors["output"], head.coord_start
    check_batched(output, head, "[B, N, K]")
    image_count, row_count, end = output.shape
    columns = [*range(start, start + 4), head.score_index, *([head.id_index] if head.id_index >= 0 else [])]
    first_extra = max(columns) + 1
    if is_rotated(head):
        usual = max(end - 1, first_extra) if angle_last else start + 4
        columns.append(angle := usual if head.angle_index is None else head.angle_index)
        draft.job.angle_offset = (angle - start) * output.strides[2]
        first_extra, end = (first_extra, angle) if first_extra < angle == end - 1 else (max(columns) + 1, end)
    if len(set(columns)) < len(columns):
        raise InvalidInput(
            f"the box, score and class of a row name a column twice: {columns}",
            cure="set $coord_start, $score_index and $id_index" + ", or $angle_index" * is_rotated(head),
        )
    if max(columns) >= output.shape[2]:
        cure = "set $coord_start, $score_index and $id_index to its columns; ${id_index=-1} means no class"
        raise refuse_shape(output, head, f"[B, N, {max(columns) + 1} or more]", cure)

    axes = (0, 1, 2)
    draft.set_extent(image_count, row_count, 1)
    draft.attach("boxes", output, axes, start, 4)
    draft.attach("scores", output, axes, head.score_index, 1)
    draft.attach("extras", output, axes, first_extra, end - first_extra)
    if head.id_index >= 0:
        draft.attach("ids", output, axes, head.id_index, 1)
        draft.job.label_rule = LabelRule.CLASS_ID
        draft.job.id_limit = head.class_count or draft.job.id_limit


LAYOUT = Layout(
    "rows",
    read_rows,
    {"output": 1},
    KEYPOINT_FIELDS | MASK_FIELDS | {"coord_start", "score_index", "id_index", "angle_index"},
    _check,
    box_format="xyxy",
)
