"""Device arrays. NumPy works out the views; whatever touches the bytes is queued on a stream."""

import operator
import types

import numpy as np
from cuda_emulator import buffers, machine, queues
from cuda_emulator.errors import MISALIGNED_ADDRESS, DeviceFault
from numpy.lib.array_utils import byte_bounds

from cupy.cuda.memory import alloc
from cupy.cuda.stream import get_current_stream

DLPACK_CUDA = 2
_NULL_STAND_IN = 8  # NumPy makes no view of address 0.


def _address(view):
    return view.__array_interface__["data"][0]


def _numpy_view(address, shape, dtype, strides):
    interface = {"version": 3, "shape": shape, "strides": strides, "typestr": f"V{dtype.itemsize}"}
    interface["data"] = (address or _NULL_STAND_IN, False)
    return np.asarray(types.SimpleNamespace(__array_interface__=interface)).view(dtype)


def _queue(stream=None):
    machine.raise_sticky_error()
    return queues.queue_for((stream or get_current_stream()).ptr)


def _submit_copy(queue, target, source, *, on_device):
    """Queue `target[...] = source` for NumPy views. Like a kernel, it keeps no device memory alive."""
    spans = [byte_bounds(view) for view in on_device if view.size]
    # CuPy copies bytes where it can, and else runs a kernel.
    is_plain = target.dtype == source.dtype and target.flags.c_contiguous and source.flags.c_contiguous
    is_misaligned = not is_plain and not all(view.flags.aligned for view in on_device)

    def assign():
        if is_misaligned:
            raise DeviceFault(MISALIGNED_ADDRESS, "misaligned access in a copy between arrays")
        _held = [buffers.require_live(low, high - low) for low, high in spans]
        np.copyto(target, source, casting="unsafe")

    queue.submit(assign)


class Capsule:
    """What __dlpack__ returns. Only this package's from_dlpack can open it."""

    def __init__(self, array):
        self.array = array


class ndarray:
    __hash__ = None

    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        shape = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
        dtype = np.dtype(dtype)
        if not dtype.isnative or dtype.kind in "OSUmM":
            raise ValueError(f"Unsupported dtype {dtype}")
        strides = None if strides is None else tuple(strides)
        if memptr is None:
            memptr = alloc(_numpy_view(0, shape, dtype, strides).nbytes)
        self.data = memptr
        self._view = _numpy_view(memptr.ptr, shape, dtype, strides)

    shape = property(lambda self: self._view.shape)
    strides = property(lambda self: self._view.strides)
    dtype = property(lambda self: self._view.dtype)
    ndim = property(lambda self: self._view.ndim)
    size = property(lambda self: self._view.size)
    itemsize = property(lambda self: self._view.itemsize)
    nbytes = property(lambda self: self._view.nbytes)
    device = property(lambda self: self.data.device)
    T = property(lambda self: self.transpose())

    @property
    def flags(self):
        flags = self._view.flags
        return types.SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    def _as(self, view):
        offset = _address(view) - _address(self._view) if view.size else 0
        return type(self)(view.shape, view.dtype, self.data + offset, view.strides)

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(part, int | np.integer | slice | types.EllipsisType | None) for part in key):
            raise NotImplementedError("the emulator's arrays take only integers and slices as indices")
        return self._as(self._view[key if ... in key else (*key, ...)])

    def __setitem__(self, key, value):
        target = self[key]._view
        machine.count("launches")
        if isinstance(value, ndarray):
            source = np.broadcast_to(value._view, target.shape)
            _submit_copy(_queue(), target, source, on_device=(target, source))
        elif np.ndim(value) == 0:
            _submit_copy(_queue(), target, np.array(value), on_device=(target,))
        else:
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")

    def transpose(self, *axes):
        return self._as(self._view.transpose(*axes))

    def swapaxes(self, axis1, axis2):
        return self._as(self._view.swapaxes(axis1, axis2))

    def reshape(self, *shape):
        try:
            return self._as(self._view.reshape(*shape, copy=False))
        except ValueError:
            if self.flags.c_contiguous:
                raise
        return self.copy().reshape(*shape)

    def view(self, dtype=None):
        return self._as(self._view.view(self.dtype if dtype is None else dtype))

    def astype(self, dtype, *, copy=True):
        if not copy and self.dtype == dtype:
            return self
        converted = ndarray(self.shape, dtype)
        converted[...] = self
        return converted

    def copy(self):
        return self.astype(self.dtype)

    def fill(self, value):
        self[...] = value

    def get(self, stream=None):
        host = np.empty(self.shape, self.dtype)
        with self.device:
            queue = _queue(stream)
        queue.refuse_under_capture()
        machine.count("bytes_to_host", self.nbytes)
        _submit_copy(queue, host, self._view, on_device=(self._view,))
        queue.synchronize()
        return host

    def set(self, arr, stream=None):
        if not isinstance(arr, np.ndarray) or arr.dtype != self.dtype:
            raise TypeError(f"only a numpy.ndarray of {self.dtype} can be set to this array")
        if arr.shape != self.shape:
            raise ValueError(f"Shape mismatch. Old shape: {self.shape}, new shape: {arr.shape}")
        if not (self.flags.c_contiguous or self.flags.f_contiguous):
            raise RuntimeError("Cannot set to non-contiguous array")
        with self.device:
            queue = _queue(stream)
        queue.refuse_under_capture()
        machine.count("bytes_to_device", self.nbytes)
        pinned = buffers.find(_address(arr)) is not None
        _submit_copy(queue, self._view, arr if pinned else arr.copy(), on_device=(self._view,))

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __len__(self):
        return len(self._view)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __eq__(self, other):
        raise NotImplementedError("the emulator's arrays have no arithmetic; compare `.get()` instead")

    def __repr__(self):
        return f"<emulated cupy.ndarray {self.shape} {self.dtype}>"

    def __array__(self, dtype=None, copy=None):
        raise TypeError(
            "Implicit conversion to a NumPy array is not allowed. "
            "Please use `.get()` to construct a NumPy array explicitly."
        )

    def __dlpack_device__(self):
        return (DLPACK_CUDA, self.device.id)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("the emulator exports arrays only in place")
        if stream != -1:
            with self.device:
                queues.queue_for(stream or 0).wait_for(_queue().last_task())
        return Capsule(self)
