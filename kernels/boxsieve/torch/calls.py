"""A call's arguments as a graph can hold them: detached tensors, and the rest as text."""

import ast
import math
from collections.abc import Mapping
from dataclasses import fields
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from torch import SymInt, Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array
from boxsieve.heads.head import Head
from boxsieve.planning.options import Options
from boxsieve.postprocessing.options import as_options
from boxsieve.running.inputs import torch_dtype

_HEAD_DEFAULTS, _OPTION_DEFAULTS = (
    {each.name: each.default for each in fields(kind)[kind is Head :]} for kind in (Head, Options)
)


class Call(NamedTuple):
    head: Head
    options: Options
    names: tuple[str, ...]


def describe(
    head: Head | str, options: Options | None, overrides: Mapping[str, Any], names: list[str]
) -> str:
    """In plain Python that torch.compile can follow, so that it compiles again when a field changes."""
    head_fields = (
        {"layout": head} if isinstance(head, str) else {"layout": head.layout, **_set(head, _HEAD_DEFAULTS)}
    )
    option_fields = {} if options is None else _set(options, _OPTION_DEFAULTS)
    return _written([head_fields, {**option_fields, **overrides}, names])


def _set(given: Head | Options, defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: getattr(given, name) for name, default in defaults.items() if getattr(given, name) != default
    }


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join([f"{_written(key)}: {_written(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list | tuple | set | range):
        return "[" + ", ".join([_written(item) for item in value]) + "]"
    if isinstance(value, int | float):
        value = guard_scalar(value)  # One that has changed between calls is symbolic by now.
    if isinstance(value, float) and math.isinf(value):
        return "1e999" if value > 0 else "-1e999"
    return f"{value!r}"


@lru_cache(maxsize=256)
def read(description: str) -> Call:
    head_fields, option_fields, names = ast.literal_eval(description)
    return Call(Head(**head_fields), as_options(None, option_fields), tuple(names))


def detached(name: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise checks.refuse(
            name or "inputs",
            "a torch tensor",
            value,
            "for other arrays, call boxsieve.postprocess or boxsieve.ops",
        )
    return value.detach()


def stand_in(tensor: Tensor) -> Array:
    """To plan by. A result's entries depend on neither images nor rows, so reading those adds no guard."""
    shape = [size.node.hint or 1 if isinstance(size, SymInt) else int(size) for size in tensor.shape]
    return np.broadcast_to(np.zeros((), torch_dtype(tensor.dtype)), shape)
