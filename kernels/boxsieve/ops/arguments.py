"""Checks that the operators share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array, is_float, on_host
from boxsieve.basics.errors import InvalidInput
from boxsieve.planning.plan import MAX_CANDIDATES, MAX_ELEMENTS
from boxsieve.running.inputs import as_array


def wrong_dtype(name: str, array: Array, wanted: str, suggested: str) -> InvalidInput:
    return InvalidInput(f"{name} must be {wanted}, got {array.dtype}; convert it with astype({suggested!r})")


def floats(name: str, value: Any) -> Array:
    if type(value) is np.ndarray and is_float(value.dtype):
        return value
    array = as_array(name, np.asarray(value, np.float32) if _is_list_of_integers(name, value) else value)
    if not is_float(array.dtype):
        raise wrong_dtype(name, array, "float32, float16, bfloat16 or float64", "float32")
    return array


def _is_list_of_integers(name: str, value: Any) -> bool:
    """As in [[0, 0, 10, 10]], where nobody chose the dtype."""
    return isinstance(value, list | tuple) and as_array(name, value).dtype.kind == "i"


def indices(name: str, value: Any) -> Array:
    array = as_array(name, value)
    if array.dtype not in (np.int32, np.int64):
        raise wrong_dtype(name, array, "int32 or int64", "int64")
    return array


def check_shape(name: str, shape: Sequence[int], wanted: Sequence[int | str], cure: str = "") -> None:
    """A letter in `wanted` stands for any size."""
    if len(shape) != len(wanted) or any(
        size != want for size, want in zip(shape, wanted, strict=True) if isinstance(want, int)
    ):
        if not cure and len(shape) == len(wanted) - 1 and wanted[0] == "B":
            cure = f"for one image, pass {name}[None]"
        elif not cure and len(shape) == 2 and shape[0] == wanted[-1]:
            cure = f"if each column is a box, pass {name}.T"
        message = f"{name} must have shape [{', '.join(map(str, wanted))}], got {list(shape)}"
        raise InvalidInput(message + (f"; {cure}" if cure else ""))


def check_element_count(name: str, array: Array, most: int = MAX_ELEMENTS) -> None:
    count = max(array.size, *array.shape, 0)
    if count > most:
        raise InvalidInput(f"{name} may have at most {most:,} elements, got {count:,}; split it")


def detection_rows(name: str, value: Any) -> Array:
    """Rows that come back in their own dtype."""
    rows = floats(name, value)
    if rows.dtype.type.__name__ == "bfloat16":
        raise wrong_dtype(name, rows, "float32, float16 or float64", "float32")
    check_element_count(name, rows, MAX_CANDIDATES)
    return rows


def column(name: str, value: Any, rows: Array, *, width: int = 1, optional: bool = False) -> int:
    """The first of `width` columns of `rows`. An optional one may be negative, meaning none."""
    start = checks.integer(name, value, -checks.INT32_MAX if optional else 0)
    if start + width > rows.shape[-1]:
        raise InvalidInput(
            f"{name}={start} needs data to have {start + width} columns or more, got shape "
            f"{list(rows.shape)}; set {name} to match the rows"
        )
    return start


def scalar(value: Any) -> Any:
    """ONNX passes its scalars as tensors of one element."""
    return value.item() if getattr(value, "shape", None) == (1,) else value


def any_integer(name: str, value: Any) -> int:
    return checks.integer(name, value, -checks.INT64_MAX - 1, checks.INT64_MAX)


def positive_or_none(name: str, value: Any) -> int | None:
    """A limit for which zero or less means none."""
    limit = any_integer(name, value)
    return min(limit, checks.INT32_MAX) if limit > 0 else None


def check_counts_on_host(name: str, counts: Array, most: int) -> None:
    """Counts on a device are clamped there instead, since reading them would wait for it."""
    if on_host(counts) and counts.size and not 0 <= counts.min() <= counts.max() <= most:
        raise checks.refuse(name, f"from 0 to {most}, the number of rows", counts.tolist())
