"""How this package's functions are compiled, and the job as they see it."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np

from boxsieve.planning import job as job_module

F = TypeVar("F", bound=Callable[..., Any])

Record: TypeAlias = Any
"""A `Job` or one of its `View`s, with the fields of its namesake in boxsieve.job."""

Float: TypeAlias = Any
"""A float32. Constants must be float32 too, since a Python float would widen the arithmetic."""

Vector: TypeAlias = Any
"""A NumPy array."""

f32 = np.float32
ZERO, HALF, ONE = f32(0), f32(0.5), f32(1)
# Passing a counter that starts as a literal 0 makes Numba compile its callee twice.
NOUGHT: Any = np.int64(0)

_SOURCES = (*sorted(Path(__file__).parent.glob("*.py")), Path(job_module.__file__))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]

_INNER = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def entry_point(function: F) -> F:
    """Called from Python: releases the GIL, and is cached on disk."""
    # Numba checks only the function's own file, and names the cache after the function.
    function.__qualname__ += f"_{_DIGEST}"
    return cast(F, numba.njit(function, nogil=True, cache=True, error_model="numpy", no_cfunc_wrapper=True))


def allocating(function: F) -> F:
    """Called from compiled code, and may make arrays."""
    return cast(F, numba.njit(function, **_INNER))


def step(function: F) -> F:
    """Called from compiled code. It makes no arrays, so it skips reference counting."""
    return cast(F, numba.njit(function, _nrt=False, **_INNER))


def inlined(function: F) -> F:
    """A step in a hot loop."""
    return cast(F, numba.njit(function, _nrt=False, forceinline=True, **_INNER))
