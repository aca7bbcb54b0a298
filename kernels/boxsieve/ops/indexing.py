"""TVM's `topi.argwhere` and `topi.sparse_reshape`."""

import math
from typing import Any

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array, is_float, on_host, to_host
from boxsieve.basics.errors import InvalidInput
from boxsieve.ops import arguments
from boxsieve.ops.call import OperatorCall, operator
from boxsieve.running.inputs import as_array
from boxsieve.running.stages import Stages

_MAX_CONDITION_RANK = 8
_MAX_SPARSE_RANK = 64


@operator
def argwhere(condition: Any, *, device: str | None = None) -> OperatorCall[Array]:
    """Return the coordinates of the non-zero elements in row-major order, as int32 [count, rank].

    `condition` is bool, integer or float, of rank 1 to 8. -0.0 is zero and NaN is not.
    """
    array = as_array("condition", condition)
    if array.dtype.kind not in "biu" and not is_float(array.dtype):
        raise arguments.wrong_dtype("condition", array, "bool, integers or floats", "bool")
    if not 1 <= array.ndim <= _MAX_CONDITION_RANK:
        raise InvalidInput(
            f"condition must have rank 1 to {_MAX_CONDITION_RANK}, got shape {list(array.shape)}; reshape it"
        )
    arguments.check_element_count("condition", array)

    def compute(stages: Stages) -> Array:
        return stages.deliver(stages.argwhere(stages.place(array)))

    return OperatorCall((array,), (condition,), device, compute)


@operator
def sparse_reshape(
    sparse_indices: Any, prev_shape: Any, new_shape: Any, *, device: str | None = None
) -> OperatorCall[tuple[Array, Array]]:
    """Re-express `sparse_indices` [M, R], coordinates in `prev_shape`, in `new_shape`.

    One entry of `new_shape` may be -1, for whatever preserves the element count. Order and duplicates stay.

    Returns:
        The new indices [M, S] and the resolved shape [S], in the dtype of `sparse_indices`.
    """
    indices = arguments.indices("sparse_indices", sparse_indices)
    old = _sizes("prev_shape", prev_shape, least=0)
    new = _resolved(_sizes("new_shape", new_shape, least=-1), old, indices.dtype)
    arguments.check_shape(
        "sparse_indices", indices.shape, ("M", len(old)), "pass one column per axis of prev_shape"
    )
    arguments.check_element_count("sparse_indices", indices)

    def compute(stages: Stages) -> tuple[Array, Array]:
        reshaped, bad_row = stages.reshape_indices(stages.place(indices), old, new)
        if bad_row is not None:
            raise InvalidInput(
                f"sparse_indices[{bad_row}] is {to_host(indices[bad_row]).tolist()}, which lies outside "
                f"prev_shape {old}; each index must be at least 0 and below its axis's size"
            )
        shape = np.array(new, indices.dtype)
        return stages.deliver(reshaped), shape if on_host(indices) else stages.deliver(stages.place(shape))

    copied_bytes = len(indices) * len(new) * indices.dtype.itemsize
    return OperatorCall((indices,), (sparse_indices,), device, compute, copied_bytes=copied_bytes)


def _sizes(name: str, value: Any, least: int) -> list[int]:
    array = arguments.indices(name, value)
    if array.ndim != 1 or array.size > _MAX_SPARSE_RANK:
        raise InvalidInput(
            f"{name} must list at most {_MAX_SPARSE_RANK} sizes, got shape {list(array.shape)}"
        )
    sizes: list[int] = to_host(array).tolist()
    if min(sizes, default=0) < least:
        raise checks.refuse(name, "sizes of 0 or more" + (", or one -1" if least < 0 else ""), sizes)
    return sizes


def _resolved(new: list[int], old: list[int], dtype: np.dtype[Any]) -> list[int]:
    count = math.prod(old)
    if count > checks.INT64_MAX:
        raise InvalidInput(f"prev_shape {old} has more elements than 64 bits can count, which would overflow")
    if new.count(-1) > 1:
        raise InvalidInput(f"new_shape may hold only one -1, got {new}; give the other sizes")
    known = math.prod(size for size in new if size != -1)
    if -1 in new and known == 0:
        raise InvalidInput(f"the -1 in new_shape {new} could be any size beside a 0; give it")
    resolved = [count // known if size == -1 else size for size in new]
    if math.prod(resolved) != count:
        raise InvalidInput(f"new_shape {new} cannot hold exactly the {count} elements of prev_shape {old}")
    if max(resolved, default=0) > np.iinfo(dtype).max:
        raise InvalidInput(f"new_shape {resolved} would overflow {dtype}; pass sparse_indices as int64")
    return resolved
