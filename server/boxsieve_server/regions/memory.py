"""A region of host or GPU memory, and the tensors in it."""

import fcntl
import mmap
import os
import re
import reprlib
import stat
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from boxsieve import InvalidInput
from boxsieve.engine import checks, cuda_device
from boxsieve_protos.rpc import F_GET_SEALS, F_SEAL_SHRINK, SHARED_MEMORY_DIRECTORY
from boxsieve_protos.tensors import label, view_bytes
from boxsieve_server.errors import RegionUnavailable

_OBJECT_NAME = re.compile(r"/?([^/\0]{1,255})")


class Region(ABC):
    """Its resources go once it is released and no worker is using it.

    Attributes:
        size: Its bytes, as the server found them.
        device: The back end that can read it, or None for any.
        address: By which another worker can open it.
        mapping: Its bytes, if they can be read in place. They stay mapped while an array views them.
    """

    mapping: mmap.mmap | None = None

    def __init__(self, size: int, device: str | None, address: "HostAddress | CudaAddress") -> None:
        self.size, self.device, self.address = size, device, address
        self._lock = threading.Lock()
        self._released = False
        self._borrowers = 0

    @abstractmethod
    def read(self, tensor: "SharedTensor") -> Any:
        """The tensor's NumPy or CuPy array, valid while the region is borrowed."""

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


class HostAddress(NamedTuple):
    """How another worker finds an open file: through the worker that has it, or failing that by its name."""

    paths: tuple[str, ...]
    inode: tuple[int, int]
    access: int

    def open(self) -> Region:
        for path in self.paths:
            if (
                file := _open_if(path, self.access, lambda found: _inode(os.stat(found)) == self.inode)
            ) is not None:
                return HostRegion(file, self.access)
        raise RegionUnavailable("the region was lost with the worker that had opened it; register it again")


class CudaAddress(NamedTuple):
    handle: bytes
    device_index: int

    def open(self) -> Region:
        return CudaRegion(self)


class HostRegion(Region):
    """Mapped only if it is sealed: touching a mapping that its owner has truncated kills the process."""

    def __init__(self, file: int, access: int, *names: str) -> None:
        self._file, self.mapping, found = file, _mapped_if_sealed(file), os.fstat(file)
        address = HostAddress((f"/proc/{os.getpid()}/fd/{file}", *names), _inode(found), access)
        super().__init__(len(self.mapping) if self.mapping else found.st_size, None, address)

    @classmethod
    def named(cls, name: str, writable: bool) -> Self:
        access = os.O_RDWR if writable else os.O_RDONLY
        return cls(_open_shared_memory(name, access), access, f"{SHARED_MEMORY_DIRECTORY}/{name}")

    @classmethod
    def held(cls, name: str, process_id: int, descriptor: int) -> Self:
        """A memfd of another process. Knowing its name is what shows that it is the caller's."""
        path, link = f"/proc/{process_id}/fd/{descriptor}", f"/memfd:{name} (deleted)"
        if (file := _open_if(path, os.O_RDONLY, lambda found: os.readlink(found) == link)) is None:
            raise RegionUnavailable(
                f"the server cannot see the shared memory {reprlib.repr(name)} in the process {process_id}; "
                f"from another user or container, register an object of {SHARED_MEMORY_DIRECTORY} instead"
            )
        return cls(file, os.O_RDONLY)

    def read(self, tensor: SharedTensor) -> Any:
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
        self.mapping = None
        os.close(self._file)


def _mapped_if_sealed(file: int) -> mmap.mmap | None:
    """Reading a hole, or a huge page that was given back, would have the server find the memory for it."""
    with suppress(OSError):  # Its file system has no seals, or no more can be mapped.
        seals, found = fcntl.fcntl(file, F_GET_SEALS), os.fstat(file)
        is_solid = found.st_blksize == mmap.PAGESIZE and 0 < found.st_size <= 512 * found.st_blocks
        if seals & F_SEAL_SHRINK and is_solid:
            return mmap.mmap(file, found.st_size, access=mmap.ACCESS_READ)
    return None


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


def _inode(found: os.stat_result) -> tuple[int, int]:
    return found.st_dev, found.st_ino


def _open_if(path: str, access: int, is_wanted: Callable[[str], bool]) -> int | None:
    """The file is pinned and examined before it is opened, since the path could lead to anything."""
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, handle := os.open(path, os.O_PATH))
        if is_wanted(pinned := f"/proc/self/fd/{handle}"):
            return os.open(pinned, access)
    return None


class CudaRegion(Region):
    """Another process's GPU allocation, which the kernels read in place."""

    def __init__(self, address: CudaAddress) -> None:
        try:
            self._memory = cuda_device().ImportedMemory(*address)
        except InvalidInput as error:
            raise RegionUnavailable(str(error)) from None
        super().__init__(self._memory.size, f"cuda:{address.device_index}", address)

    def read(self, tensor: SharedTensor) -> Any:
        return self._memory.array(tensor.offset, tensor.shape, tensor.dtype)

    def write(self, offset: int, array: NDArray[Any]) -> None:
        self._memory.write(offset, array)

    def _free(self) -> None:
        self._memory.close()
