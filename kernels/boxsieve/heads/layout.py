"""What a row of the table of layouts consists of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Input(NamedTuple):
    """One tensor of a model's output.

    Attributes:
        name: Its name in messages, and for callers who pass their tensors by name.
        runs: What its channels hold, in order. `runs.py` knows each run's width.
        axes: The orders of axes that it may have: B images, N rows, K channels and C classes. A dense
            layout's input may also come for each stride, as `grids.py` describes.
        pattern: Matches the names that runtimes give it.
        needs_name: Its shape alone is not enough to take a tensor for it.
    """

    name: str
    runs: tuple[str, ...]
    axes: tuple[str, ...] = ("BNK",)
    pattern: str = ""
    needs_name: bool = False


Form = tuple[Input, ...]
"""The tensors of one kind of export, in the order in which its runtime returns them."""


def cells_covering(side: int, stride: int) -> int:
    return -(-side // stride)


class Dense(NamedTuple):
    """What a dense layout's own code does that no field of `Head` can say."""

    cell_count: Callable[[int, int], int] = cells_covering  # along a side of the input, under a stride
    cell_step: Callable[[int, int], float] | None = None  # from a side and its cells; None: the stride
    anchors_first: bool = False  # rows run by anchor, line and cell, not by line, cell and anchor
    decodes_as_yolo: bool = False  # keypoints are those of ultralytics, with a logit for visibility


@dataclass(frozen=True)
class Layout:
    """One way of arranging a detector's output.

    Attributes:
        forms: The kinds of export that it reads. Of several that fit, the first is taken.
        defaults: What unset fields of `Head` mean. A value may be a function of the head.
        fields: The fields of `Head` that it honours, beside those that every layout does.
        required: The fields that must be set.
        families: Matches the names of models that use it.
        method, multi_label: What those options mean when unset.
        dense: Set where boxes are told relative to the cells of grids.
        rows_per_cell: What a decoded export may have. Its count of rows then tells its input's size.
        is_ordered: Tensors that neither name nor shape tells apart come in the order of their form.
        takes_any_scores: Without an activation, scores need not be probabilities.
        background_last: The last class is the background, unless the scores are sigmoids.
        has_query_masks: It may also have the input "masks", with a whole mask for each row.
    """

    forms: tuple[Form, ...]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    fields: frozenset[str] = frozenset()
    required: tuple[str, ...] = ()
    families: str = ""
    method: str = "greedy"
    multi_label: bool = False
    dense: Dense | None = None
    rows_per_cell: tuple[int, ...] = ()
    is_ordered: bool = True
    takes_any_scores: bool = False
    background_last: bool = False
    has_query_masks: bool = False
