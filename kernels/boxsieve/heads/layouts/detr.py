"""DETR: a box and logits for each query. Under its softmax, the last class is the background."""

from boxsieve.heads.fields import HeadFields
from boxsieve.heads.layout import Layout, Tensors
from boxsieve.heads.layouts.boxes_scores import read_pair
from boxsieve.planning.plan import Draft


def _read(draft: Draft, head: HeadFields, tensors: Tensors) -> None:
    column_count = tensors["scores"].shape[-1:]
    # Sigmoids need no background, so there is one only if class_count leaves a column for it.
    has_background = head.activation != "sigmoid" or (
        head.class_count and (head.class_count,) != column_count
    )
    read_pair(draft, head, tensors, int(bool(has_background)))
    if has_background:
        draft.job.has_background, draft.job.background = True, column_count[0] - 1


LAYOUT = Layout(
    "detr",
    _read,
    {"boxes": 1, "scores": 1},
    background_last=True,
    upstream_resize="stretch",
    activation="softmax",
    normalized=True,
    resize=lambda head: "letterbox" if head.input_size else "stretch",
    method="none",
)
