"""The types that a model's output may be stored in, and what a quantised value means."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import is_float
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.naming import label
from boxsieve.planning.plan import Tensor

T = TypeVar("T")


def quantised(head: HeadFields, tensor: Tensor, role: str = "") -> Tensor:
    """With its scale and zero point, if it needs them. They may go by its own name, or by its `role`."""
    name, dtype = label(tensor.name), tensor.dtype
    if is_float(dtype):
        return tensor
    if dtype == np.dtype("V2"):
        raise InvalidInput(
            f"{name} is {dtype}, which is how numpy.save stores bfloat16; convert it to float32 before "
            "saving, or restore it with view(ml_dtypes.bfloat16)"
        )
    if dtype not in (np.int8, np.uint8) or role == "count":
        integers = "" if role == "count" else ", int8 or uint8"
        raise InvalidInput(
            f"{name} must be float32, float16, bfloat16, float64{integers}, got {dtype}; convert it with "
            "astype('float32')"
        )
    if head.scale is None:
        raise InvalidInput(f"{name} is {dtype}", cure="the head needs the model's $scale and $zero_point")
    return tensor._replace(
        scale=_for_input("scale", head.scale, tensor.name, role),
        zero_point=_for_input("zero_point", head.zero_point or 0, tensor.name, role),
    )


def _for_input(field: str, value: T | Mapping[str, T], name: str, role: str) -> T:
    if not isinstance(value, Mapping):
        return value
    values: Mapping[str, T] = value
    if name == "output" and len(values) == 1 and "protos" not in values:  # A lone tensor may go by any name.
        return next(iter(values.values()))
    if name not in values and role not in values:
        raise InvalidInput(
            f"needs a value for {name!r}, got the names {checks.shown(list(values))}", field=field
        )
    return values[name if name in values else role]
