"""An operator's plan, from a description that is plain data, so that one cache serves them all."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.planning.plan import Draft, Plan, Tensor, signature
from boxsieve.results.fields import Outputs
from boxsieve.running.stages import Bound

PICKS: Outputs = (("counts", ()), ("indices", ()))

Views = tuple[tuple[Any, ...], ...]
"""Each has the arguments of `Draft.attach`, with an input's name in place of its tensor."""


def bind(
    inputs: Mapping[str, Array],
    extent: tuple[int, int, int],
    views: Views,
    rules: Mapping[str, Any],
    outputs: Outputs,
    limit: int | None,
    width: int | None,
) -> Bound:
    """`extent` counts images, rows and classes. `rules` are fields of the job, or "clips" for [0, 1]."""
    tensors = tuple([Tensor(name, *signature(array)) for name, array in inputs.items()])
    return _plan(tensors, extent, views, tuple(rules.items()), outputs, limit, width), inputs


@lru_cache(maxsize=512)
def _plan(tensors: tuple[Tensor, ...], extent: Any, views: Views, rules: Any, *result: Any) -> Plan:
    draft, by_name = Draft(), {tensor.name: tensor for tensor in tensors}
    draft.set_extent(*extent)
    for role, name, *place in views:
        draft.attach(role, by_name[name], *place)
    for name, value in rules:
        if name != "clips":
            setattr(draft.job, name, value)
        elif value:  # As if to a photo one pixel a side.
            draft.attach_table("photos", np.array([0, 1, 1], np.float32))
    return draft.finish(*result)


def row_views(coord_start: int, score_index: int, id_index: int) -> Views:
    """Of the input "rows" [B, N, K]. A negative `id_index` means that they have no id."""
    columns = ("boxes", coord_start, 4), ("scores", score_index, 1), ("ids", id_index, 1)
    return tuple((role, "rows", (0, 1, 2), start, count) for role, start, count in columns if start >= 0)
