"""As much of torch's CUDA tensors and streams as boxsieve touches, over CuPy or the emulator."""

from contextlib import contextmanager
from types import SimpleNamespace

import cupy


class Stream:
    def __init__(self, null=False):
        self.inner = cupy.cuda.Stream.null if null else cupy.cuda.Stream(non_blocking=True)
        self.cuda_stream = self.inner.ptr

    def synchronize(self):
        self.inner.synchronize()


_current = [Stream(null=True)]


@contextmanager
def _stream(stream):
    _current.append(stream)
    try:
        yield
    finally:
        _current.pop()


_current_device = [0]  # While that GPU has no context, torch keeps this apart from CUDA's own.


@contextmanager
def _device(index):
    _current_device.append(index)
    try:
        with cupy.cuda.Device(index):
            yield
    finally:
        _current_device.pop()


jit = SimpleNamespace(is_tracing=lambda: False)
cuda = SimpleNamespace(
    Stream=Stream, stream=_stream, device=_device, current_stream=lambda index=None: _current[-1]
)


class Tensor:
    is_cuda = True

    def __init__(self, array):
        self._array, self.shape, self.dtype = array, array.shape, f"torch.{array.dtype}"

    def stride(self):
        return tuple(stride // self._array.itemsize for stride in self._array.strides)

    def data_ptr(self):
        return self._array.data.ptr

    def get_device(self):
        return self._array.device.id

    def detach(self):
        return self

    def copy_(self, other):
        with _current[-1].inner:
            self._array[...] = other._array

    def tolist(self):
        return self._array.get(_current[-1].inner).tolist()

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, **arguments):
        if self.get_device() != _current_device[-1]:
            raise BufferError("the tensor is not on torch's current device")
        with _current[-1].inner:
            return self._array.__dlpack__(**arguments)


def from_dlpack(array):
    _current[-1].inner.wait_event(cupy.cuda.get_current_stream().record())  # As CuPy's export does.
    with _current[-1].inner:
        return Tensor(cupy.from_dlpack(array))


uint8, int32, float32 = "uint8", "int32", "float32"
vars()["bool"] = "bool"


def empty(shape, *, dtype, device):
    with cupy.cuda.Device(device), _current[-1].inner:
        return Tensor(cupy.empty(shape, dtype))
