"""A stand-in for the part of CuPy that boxsieve and its tests use. It runs kernels on the CPU.

Every public name here is one of CuPy's, with CuPy's signature. See docs/testing-cuda.md.
"""

from cupy import cuda
from cupy._array import ndarray
from cupy._creation import asarray, ascontiguousarray, asnumpy, empty, from_dlpack, full, zeros
from cupy._raw import RawKernel, RawModule
from cupy.cuda.memory import _default_pool

__version__ = "14.2.0+emulator"
__all__ = [
    "RawKernel",
    "RawModule",
    "asarray",
    "ascontiguousarray",
    "asnumpy",
    "cuda",
    "empty",
    "from_dlpack",
    "full",
    "get_default_memory_pool",
    "ndarray",
    "zeros",
]


def get_default_memory_pool():
    return _default_pool
