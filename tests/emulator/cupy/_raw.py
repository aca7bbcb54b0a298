import threading
import types

import numpy as np
from cuda_emulator import kernels, machine, queues

from cupy._array import ndarray
from cupy.cuda import nvrtc
from cupy.cuda.memory import MemoryPointer
from cupy.cuda.stream import get_current_stream

_modules = {}
_locks = {}


def _load(code, options):
    nvrtc.getVersion()  # As CuPy does, even when its cache has the module.
    key = (code, options, machine.current_device())
    with _locks.setdefault(key, threading.Lock()):
        if key not in _modules:
            _modules[key] = kernels.Module(code, options)
        return _modules[key]


def _packed(argument):
    """The value CuPy would hand the driver."""
    if isinstance(argument, ndarray):
        argument = argument.data
    if argument is None or isinstance(argument, MemoryPointer):
        return np.array(int(argument or 0), np.uint64)
    if isinstance(argument, np.ndarray | np.generic | int | float) and np.size(argument) == 1:
        return np.asarray(argument)
    raise TypeError(f"Unsupported type {type(argument)}")


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name, self.options = code, name, options
        self._kernel = None

    def compile(self):
        self._kernel = self._kernel or kernels.Kernel(_load(self.code, self.options), self.name)

    @property
    def kernel(self):
        self.compile()
        return types.SimpleNamespace(ptr=self._kernel.handle)

    def __call__(self, grid, block, args, **kwargs):
        stream = kwargs.pop("stream", None) or get_current_stream()
        if kwargs.pop("shared_mem", 0) or kwargs:
            raise NotImplementedError("the emulator has no dynamic shared memory or other launch options")
        if not (isinstance(grid, tuple) and isinstance(block, tuple)):
            raise TypeError("grid and block must be tuples")
        self.compile()
        machine.set_device(machine.current_device())
        self._kernel.submit(queues.queue_for(stream.ptr), grid, block, [_packed(value) for value in args])


class RawModule:
    def __init__(self, code=None, *, options=()):
        if not (isinstance(code, str) and isinstance(options, tuple)):
            raise TypeError("code must be a str and options a tuple")
        self.code, self.options = code, options

    def compile(self):
        _load(self.code, self.options)

    def get_function(self, name):
        kernel = RawKernel(self.code, name, self.options)
        kernel.compile()
        return kernel
