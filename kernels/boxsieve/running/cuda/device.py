"""Everything that boxsieve asks of CuPy. No other module imports it."""

import ctypes
import os
import threading
from collections.abc import Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from boxsieve.basics.arrays import Array
from boxsieve.basics.contradictions import check_counts
from boxsieve.basics.errors import DeviceUnavailable, InvalidInput
from boxsieve.running.cuda.sources import (
    OLDEST_CAPABILITIES,
    Module,
    compile_options,
    module_of,
    module_source,
)
from boxsieve.running.cuda.tuning import Tuning

try:
    import cupy
except ImportError as error:
    raise DeviceUnavailable(
        f"CuPy cannot be imported ({error}); install boxsieve with its cuda12 or cuda13 extra"
    ) from error

_runtime = cupy.cuda.runtime
_CUDA_ERRORS = (_runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError)
# CUDA cannot be used again in a process after one of these.
_STICKY_STATUSES = frozenset((214, 226, 700, 702, 710, *range(714, 720), 721))
_OUT_OF_MEMORY, _NOT_INITIALIZED = 2, 3

Stream = Any
Memory = Any
"""A CuPy memory pointer. Its allocation lives as long as it does."""

DeviceArray = cupy.ndarray
current_stream = cupy.cuda.get_current_stream
from_dlpack = cupy.from_dlpack
launch_packed = cupy.cuda.driver.launchKernel

_FORK_CURE = (
    'CUDA does not survive a fork; start workers with multiprocessing.get_context("spawn"), or fork before '
    "the first use of a GPU"
)
_is_lost_to_fork = False


def _note_fork() -> None:
    global _is_lost_to_fork
    _is_lost_to_fork = _is_lost_to_fork or device_count.cache_info().currsize > 0
    device_count.cache_clear()


os.register_at_fork(after_in_child=_note_fork)


@cache
def device_count() -> int:
    if _is_lost_to_fork:
        raise DeviceUnavailable(f"this process was forked from one that had used a GPU. {_FORK_CURE}")
    if _runtime.driverGetVersion() == 0:
        raise DeviceUnavailable(
            "no NVIDIA driver is installed or visible; in a container, start it with --gpus all"
        )
    try:
        return int(_runtime.getDeviceCount())
    except _CUDA_ERRORS as error:
        # Another library may have been the one to use CUDA in the parent.
        cure = f". {_FORK_CURE}" if getattr(error, "status", None) == _NOT_INITIALIZED else ""
        raise DeviceUnavailable(f"CUDA has no usable device: {error}{cure}") from error


def device_name(index: int) -> str:
    """Refuses a GPU that is missing or too old."""
    if index >= device_count():
        raise DeviceUnavailable(f"there is no cuda:{index}; the GPUs here are 0 to {device_count() - 1}")
    properties = _runtime.getDeviceProperties(index)
    name: str = properties["name"].decode()
    _check_capability(f"cuda:{index} ({name})", (properties["major"], properties["minor"]))
    return name


def _check_capability(card: str, capability: tuple[int, int]) -> None:
    version = _runtime.runtimeGetVersion() // 1000
    oldest = OLDEST_CAPABILITIES[version]
    if capability >= oldest:
        return
    cure = (
        "install boxsieve with its cuda12 extra instead"
        if capability >= OLDEST_CAPABILITIES[12]
        else "use the CPU or a newer GPU"
    )
    raise DeviceUnavailable(
        f"{card} has compute capability {capability[0]}.{capability[1]}, but with CUDA {version} boxsieve "
        f"needs {oldest[0]}.{oldest[1]} or more; {cure}"
    )


def is_fatal(error: BaseException) -> bool:
    return isinstance(error, _CUDA_ERRORS) and getattr(error, "status", None) in _STICKY_STATUSES


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, _CUDA_ERRORS) and getattr(error, "status", None) == _OUT_OF_MEMORY


def enter_device(index: int) -> int:
    """Makes a GPU this thread's device. Returns the former one, for `leave_device`."""
    device_count()  # Refuses a forked process.
    former: int = _runtime.getDevice()
    _runtime.setDevice(index)  # Even if it is the same: the driver's launches need its context.
    return former


def leave_device(index: int, former: int) -> None:
    if former != index and OnDevice.restores:
        _runtime.setDevice(former)


class OnDevice:
    """Makes a GPU this thread's device for the length of a `with` block."""

    restores = True
    """Going back to a thread's default device would create a context there, of hundreds of MB. A process
    that uses CUDA only through boxsieve, as the server does, turns this off."""

    def __init__(self, index: int) -> None:
        self._index = index

    def __enter__(self) -> None:
        self._former = enter_device(self._index)

    def __exit__(self, *_: object) -> None:
        leave_device(self._index, self._former)


def new_stream() -> Stream:
    return cupy.cuda.Stream(non_blocking=True)


@cache
def foreign_stream(handle: int, index: int) -> Stream:
    """Another library's stream on the current device, `index`. Kept, so that CuPy never finalizes it."""
    return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))


def new_event() -> Any:
    return cupy.cuda.Event(disable_timing=True)


def is_capturing(stream: Stream) -> bool:
    return bool(stream.ptr and _runtime.streamIsCapturing(stream.ptr))


def refuse_capture(*streams: Stream) -> None:
    if any(map(is_capturing, streams)):
        raise InvalidInput(
            "this call cannot be captured in a CUDA graph, which would outlive its workspace; build a "
            "boxsieve.Postprocessor before the capture, and call that inside it"
        )


def pool_bytes(index: int) -> int:
    with OnDevice(index):
        return int(cupy.get_default_memory_pool().total_bytes())


def allocate(byte_count: int) -> Memory:
    """From CuPy's pool, which reuses memory only on the current stream, and so only after its work."""
    return cupy.cuda.alloc(byte_count or 1)


_pool_apart = cupy.cuda.memory.MemoryPool()


def allocate_apart(byte_count: int) -> Memory:
    """As `allocate`, but never the memory of a dropped result, which another stream may still be reading."""
    return _pool_apart.malloc(byte_count or 1)


def allocate_unpooled(byte_count: int) -> Memory:
    """For use on any stream. Freeing it waits for the device."""
    try:
        return cupy.cuda.MemoryPointer(cupy.cuda.Memory(max(byte_count, 1)), 0)
    except _CUDA_ERRORS as error:
        if not is_out_of_memory(error):
            raise
        raise MemoryError(f"the GPU has no room for {byte_count:,} more bytes") from error


def allocate_pinned(byte_count: int) -> np.ndarray[Any, Any]:
    """Outside CuPy's pinned pool, which would never give the memory back."""
    try:
        memory = cupy.cuda.PinnedMemoryPointer(cupy.cuda.PinnedMemory(byte_count), 0)
    except _CUDA_ERRORS as error:
        if not is_out_of_memory(error):
            raise
        raise MemoryError(f"{byte_count} bytes of host memory could not be pinned") from error
    return np.frombuffer(memory, np.uint8, byte_count)


def array_at(memory: Memory, shape: Sequence[int], dtype: Any, strides: Sequence[int] | None = None) -> Array:
    return cupy.ndarray(shape, dtype, memory, strides)


def copy_to_device(target: int, source: int, byte_count: int, stream: Stream) -> None:
    """Pageable memory is read before this returns; pinned memory only when the stream gets there."""
    if byte_count:
        _runtime.memcpyAsync(target, source, byte_count, _runtime.memcpyHostToDevice, stream.ptr)


def copy_to_host(target: int, source: int, byte_count: int, stream: Stream) -> None:
    if byte_count:
        _runtime.memcpyAsync(target, source, byte_count, _runtime.memcpyDeviceToHost, stream.ptr)


def fill_bytes(target: int, value: int, byte_count: int, stream: Stream) -> None:
    if byte_count:
        _runtime.memsetAsync(target, value, byte_count, stream.ptr)


class DeviceCounts(cupy.ndarray):  # type: ignore[misc]
    """A result's counts. CuPy makes every read on the host through `get`, which raises what they report."""

    def get(self, *arguments: Any, **keywords: Any) -> Array:
        counts = super().get(*arguments, **keywords)
        if counts.dtype == np.int32 and keywords.get("blocking", True):
            check_counts(counts.ravel().tolist())
        return counts


_first_nvrtc_call = threading.Lock()


def load_nvrtc() -> None:
    """Call before anything compiles. NVRTC 13.0 fails in threads that make their first call together."""
    with _first_nvrtc_call:
        cupy.cuda.nvrtc.getVersion()


@cache
def _compiled(module: Module, options: tuple[str, ...]) -> Any:
    load_nvrtc()
    return cupy.RawModule(code=module_source(module), options=options)


@cache
def load_kernel(name: str, rotated: bool, tuning: Tuning, index: int) -> Any:
    """Compiles on first use. Call the result as kernel((blocks,), (threads,), arguments)."""
    module = module_of(name, rotated)
    with OnDevice(index):
        return _compiled(module, compile_options(module, tuning)).get_function(name)


@cache
def _opaque_dtype(struct: type[ctypes.Structure]) -> np.dtype[Any]:
    return np.dtype([("words", np.int64, (ctypes.sizeof(struct) // 8,))])


def by_value(struct: ctypes.Structure) -> np.void:
    """`struct` as a kernel argument. CuPy takes ten times as long over an array of one such element."""
    value: np.void = np.frombuffer(memoryview(struct), _opaque_dtype(type(struct)))[0]
    return value


def _allocation_around(address: int) -> tuple[int, int]:
    """The start and size of the allocation that holds `address`. CuPy has no call for it."""
    from cuda.bindings import driver

    status, start, size = driver.cuMemGetAddressRange(address)
    if int(status):
        raise InvalidInput(f"CUDA does not know this device memory (status {int(status)})")
    return int(start), int(size)


def export_memory(array: Array) -> tuple[bytes, int, int]:
    """An IPC handle to `array`'s allocation, its offset there, and its device. Waits for the stream."""
    with OnDevice(array.device.id):
        current_stream().synchronize()
        start, _ = _allocation_around(array.data.ptr)
        try:
            return bytes(_runtime.ipcGetMemHandle(start)), array.data.ptr - start, array.device.id
        except _CUDA_ERRORS as error:
            if is_fatal(error):
                raise
            raise InvalidInput(
                f"this device memory cannot be shared ({error}); it must come from cudaMalloc, not from "
                "managed, asynchronous or expandable segments"
            ) from error


class ImportedMemory:
    """Another process's device allocation, mapped until `close`. The caller checks what it asks for."""

    def __init__(self, handle: bytes, device_index: int) -> None:
        self._index = device_index
        with OnDevice(device_index):
            try:
                self._address = _runtime.ipcOpenMemHandle(bytes(handle))
            except _CUDA_ERRORS as error:
                if is_fatal(error):
                    raise
                raise InvalidInput(
                    f"the CUDA IPC handle cannot be opened ({error}); it must come from another process on "
                    "this machine and GPU"
                ) from error
            try:
                start, size = _allocation_around(self._address)
            except InvalidInput:
                self.close()
                raise
            self.size: int = start + size - self._address

    def array(self, offset: int, shape: Sequence[int], dtype: Any) -> Array:
        memory = cupy.cuda.UnownedMemory(self._address, self.size, self, self._index)
        return array_at(cupy.cuda.MemoryPointer(memory, offset), tuple(shape), dtype)

    def write(self, offset: int, host_array: Array) -> None:
        source = np.ascontiguousarray(host_array)
        with OnDevice(self._index):
            stream = current_stream()
            copy_to_device(self._address + offset, source.ctypes.data, source.nbytes, stream)
            stream.synchronize()

    def close(self) -> None:
        address, self._address, self.size = self._address, 0, 0
        if address:
            with OnDevice(self._index):
                _runtime.ipcCloseMemHandle(address)
