"""Plans suppression over [B, N, K] rows, for TVM's operator and MXNet's."""

from typing import NamedTuple

from boxsieve.planning.job import NO_LIMIT, LabelRule
from boxsieve.planning.plan import Draft, Signature, Tensor
from boxsieve.results.fields import Outputs

PICKS: Outputs = (("counts", ()), ("indices", ()))


class Columns(NamedTuple):
    coord_start: int
    score_index: int
    id_index: int  # negative: none


def draft_rows(rows: Signature, columns: Columns, label_rule: LabelRule, top_k: int | None) -> Draft:
    """A draft over the input "rows"."""
    tensor, axes = Tensor("rows", *rows), (0, 1, 2)
    draft = Draft()
    draft.set_extent(tensor.shape[0], tensor.shape[1], 1)
    draft.attach("boxes", tensor, axes, columns.coord_start, 4)
    draft.attach("scores", tensor, axes, columns.score_index, 1)
    if columns.id_index >= 0:
        draft.attach("ids", tensor, axes, columns.id_index, 1)
        draft.job.label_rule = label_rule
    draft.job.max_candidates = top_k or NO_LIMIT
    return draft
