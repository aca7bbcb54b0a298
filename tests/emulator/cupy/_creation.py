import numpy as np

from cupy._array import DLPACK_CUDA, Capsule, ndarray
from cupy.cuda.device import Device
from cupy.cuda.stream import get_current_stream


def empty(shape, dtype=float):
    return ndarray(shape, dtype)


def full(shape, fill_value, dtype=None):
    array = ndarray(shape, np.array(fill_value, dtype).dtype)
    array.fill(fill_value)
    return array


def zeros(shape, dtype=float):
    return full(shape, 0, dtype)


def asarray(a, dtype=None):
    if isinstance(a, ndarray):
        return a.astype(a.dtype if dtype is None else dtype, copy=a.device != Device())
    host = np.asarray(a, dtype)
    if host.flags.f_contiguous and not host.flags.c_contiguous:
        return asarray(host.T).T
    array = ndarray(host.shape, host.dtype.newbyteorder("="))
    array.set(host.astype(array.dtype, copy=False))
    return array


def ascontiguousarray(a, dtype=None):
    if not isinstance(a, ndarray):
        raise TypeError(f"expected a cupy.ndarray, got {type(a)}")
    return a.astype(a.dtype if dtype is None else dtype, copy=not a.flags.c_contiguous)


def asnumpy(a, stream=None):
    return a.get(stream) if isinstance(a, ndarray) else np.asarray(a, order="C")


def from_dlpack(array):
    if not isinstance(array, Capsule):
        kind, device = array.__dlpack_device__()
        if kind != DLPACK_CUDA:
            raise TypeError(
                "CPU arrays cannot be directly imported to CuPy. Use `cupy.array(numpy.from_dlpack(input))`."
            )
        array = array.__dlpack__(stream=get_current_stream(device).ptr or 1, max_version=(1, 0))
    return array.array[...]
