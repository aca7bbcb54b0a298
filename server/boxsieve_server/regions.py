"""Memory that clients on this machine lend the server. Nothing a client does to it may harm the server."""

import os
import re
import reprlib
import secrets
import stat
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve import InvalidInput
from boxsieve.engine import Array, checks, cuda_device
from boxsieve_protos.rpc import SHARED_MEMORY_DIRECTORY
from boxsieve_protos.tensors import label, view_bytes
from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import OverLimit, RegionUnavailable

_IPC_HANDLE_BYTES = 64
_OBJECT_NAME = re.compile(r"/?([^/\0]{1,255})")


class Region(ABC):
    """Its resources go once it is released and no worker is using it.

    Attributes:
        size: Its bytes, as the server found them.
        device: The back end that can read it, or None for any.
    """

    def __init__(self, size: int, device: str | None) -> None:
        self.size, self.device = size, device
        self._lock = threading.Lock()
        self._released = False
        self._borrowers = 0

    @abstractmethod
    def read(self, tensor: "SharedTensor") -> Array:
        """The tensor's array, valid while the region is borrowed."""

    @abstractmethod
    def write(self, offset: int, array: NDArray[Any]) -> None:
        """Copy a host array in, while the region is borrowed. The caller has checked that it fits."""

    @abstractmethod
    def _free(self) -> None: ...

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        with self._lock:
            if self._released:
                raise RegionUnavailable("the region was released before the request ran; register it again")
            self._borrowers += 1
        try:
            yield
        finally:
            with self._lock:
                self._borrowers -= 1
                self._free_if_unused()

    def release(self) -> None:
        with self._lock:
            self._released = True
            self._free_if_unused()

    def _free_if_unused(self) -> None:
        if self._released and not self._borrowers:
            self._free()


@dataclass(frozen=True, slots=True)
class SharedTensor:
    """A tensor that lies within a region, and is not read until a worker takes its request."""

    name: str
    region: Region
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __post_init__(self) -> None:
        if self.offset + self.nbytes > self.region.size:
            raise InvalidInput(
                f"{label(self.name)} must lie within its region of {self.region.size} bytes, "
                f"got {self.nbytes} bytes at offset {self.offset}"
            )
        if self.offset % self.dtype.itemsize:
            rule = f"a multiple of {self.dtype.itemsize} for {self.dtype}"
            raise checks.refuse(f"the offset of {label(self.name)}", rule, self.offset)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize


class HostRegion(Region):
    """Never mapped: touching a mapping that its owner has truncated kills the process."""

    def __init__(self, file: int) -> None:
        self._file = file
        super().__init__(os.fstat(self._file).st_size, device=None)

    def read(self, tensor: SharedTensor) -> Array:
        data = np.empty(tensor.nbytes, np.uint8)
        if os.preadv(self._file, [data.data], tensor.offset) < len(data):
            raise _shrunk(f"the region of {label(tensor.name)}")
        return view_bytes(tensor.name, data, tensor.shape, tensor.dtype)

    def write(self, offset: int, array: NDArray[Any]) -> None:
        if os.fstat(self._file).st_size < offset + array.nbytes:  # Writing would grow it again.
            raise _shrunk("an output's region")
        data = memoryview(array.tobytes())
        try:
            while data:
                written = os.pwrite(self._file, data, offset)
                data, offset = data[written:], offset + written
        except OSError as error:
            raise RegionUnavailable(
                f"the server cannot write to the region: {error.strerror}; "
                f"check that {SHARED_MEMORY_DIRECTORY} has room"
            ) from None

    def _free(self) -> None:
        os.close(self._file)


def _shrunk(region: str) -> RegionUnavailable:
    return RegionUnavailable(f"{region} has shrunk since it was registered; register it again")


def _open_shared_memory(name: str, access: int) -> int:
    match = _OBJECT_NAME.fullmatch(name)
    if not match:
        raise checks.refuse("a shared-memory name", "one word without slashes, as for shm_open", name)
    try:
        # Without O_NONBLOCK, opening a named pipe would wait for a writer.
        file = os.open(SHARED_MEMORY_DIRECTORY / match[1], access | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        raise RegionUnavailable(
            f"the server cannot open the shared memory {reprlib.repr(name)}: {error.strerror}; "
            f"client and server must run as one user and see the same {SHARED_MEMORY_DIRECTORY}"
        ) from None
    if not stat.S_ISREG(os.fstat(file).st_mode):
        os.close(file)
        raise checks.refuse("a shared-memory name", "that of a shared-memory object", name)
    return file


def _open_held(name: str, process_id: int, descriptor: int) -> int:
    """A memfd of another process. Knowing its name is what shows that it is the caller's."""
    with suppress(OSError), ExitStack() as stack:
        handle = os.open(f"/proc/{process_id}/fd/{descriptor}", os.O_PATH)  # Opens nothing yet.
        stack.callback(os.close, handle)
        if os.readlink(path := f"/proc/self/fd/{handle}") == f"/memfd:{name} (deleted)":
            return os.open(path, os.O_RDONLY)
    raise RegionUnavailable(
        f"the server does not see the shared memory {reprlib.repr(name)} in the process {process_id}; "
        f"from another user or container, register an object of {SHARED_MEMORY_DIRECTORY} instead"
    )


class CudaRegion(Region):
    """Another process's GPU allocation, which the kernels read in place."""

    def __init__(self, handle: bytes, device_index: int) -> None:
        try:
            self._memory = cuda_device().ImportedMemory(handle, device_index)
        except InvalidInput as error:
            raise RegionUnavailable(str(error)) from None
        super().__init__(self._memory.size, f"cuda:{device_index}")

    def read(self, tensor: SharedTensor) -> Array:
        return self._memory.array(tensor.offset, tensor.shape, tensor.dtype)

    def write(self, offset: int, array: NDArray[Any]) -> None:
        self._memory.write(offset, array)

    def _free(self) -> None:
        self._memory.close()


class Regions:
    """The registered regions, by id. Used on the event loop only."""

    def __init__(self, settings: Settings, devices: Collection[str]) -> None:
        self._settings = settings
        self._devices = devices
        self._by_id: dict[str, Region] = {}

    def register_host(self, name: str, *, writable: bool = False) -> str:
        self._check_room()
        return self._add(HostRegion(_open_shared_memory(name, os.O_RDWR if writable else os.O_RDONLY)))

    def register_held(self, name: str, process_id: int, descriptor: int) -> str:
        self._check_room()
        return self._add(HostRegion(_open_held(name, process_id, descriptor)))

    def register_cuda(self, handle: bytes, device_index: int) -> str:
        self._check_room()
        if len(handle) != _IPC_HANDLE_BYTES:
            raise InvalidInput(f"ipc_handle must have {_IPC_HANDLE_BYTES} bytes, got {len(handle)}")
        if f"cuda:{device_index}" not in self._devices:
            raise RegionUnavailable(
                f"the memory is on cuda:{device_index}, but the server computes on {', '.join(self._devices)}"
            )
        return self._add(CudaRegion(handle, device_index))

    def release(self, region_id: str) -> None:
        self._by_id.pop(region_id).release()

    def find(self, region_id: str) -> Region:
        region = self._by_id.get(region_id)
        if region is None:
            self.check_allowed()
            raise RegionUnavailable(
                f"this server holds no region {reprlib.repr(region_id)}; a region lasts as long as the call "
                "that registered it, and only that replica knows it"
            )
        return region

    def check_allowed(self) -> None:
        if not self._settings.shared_memory:
            raise RegionUnavailable("shared regions are off; start the server with --shared-memory")

    def _add(self, region: Region) -> str:
        region_id = secrets.token_urlsafe(16)
        self._by_id[region_id] = region
        return region_id

    def _check_room(self) -> None:
        self.check_allowed()
        if len(self._by_id) >= self._settings.max_regions:
            raise OverLimit(f"the server holds its limit of {len(self._by_id)} regions (--max-regions)")
