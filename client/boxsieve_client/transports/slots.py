"""Memory of ours that the server has registered, reused from request to request.

An input is copied into a slot, so its owner may overwrite it at once. A slot that is dropped, or whose
process dies, ends its RegisterRegion call, and with that the server lets go of it.
"""

import ctypes
import fcntl
import mmap
import os
import secrets
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Collection
from typing import Any, BinaryIO, NamedTuple

import grpc
import numpy as np

from boxsieve import InvalidInput
from boxsieve_client.connection.channel import Metadata
from boxsieve_client.connection.forks import fork_guard
from boxsieve_client.errors import CLOSED_CHANNEL, ServiceError, client_closed, service_error
from boxsieve_client.transports.device_memory import Array, allocate_shared, copy_into, gpu_of
from boxsieve_protos.rpc import F_ADD_SEALS, F_SEAL_SHRINK, SHARED_MEMORY_DIRECTORY
from boxsieve_protos.v1 import postprocess_pb2 as pb

_SMALLEST_SLOT_BYTES = 2**16
_MAX_IDLE_SLOTS, _MAX_IDLE_BYTES, _MAX_IDLE_SECONDS = 64, 128 * 2**20, 10.0
_STAMP_BYTES = 8
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2

_libc = ctypes.CDLL(None, use_errno=True)


class SlotKind(NamedTuple):
    """`device_index` is None on the host. `size` is a power of two, so that varying shapes share slots."""

    device_index: int | None
    size: int

    @classmethod
    def of(cls, array: Array) -> "SlotKind":
        size = max(1 << (array.nbytes - 1).bit_length(), _SMALLEST_SLOT_BYTES)
        return cls(gpu_of(array), size)


class Slot:
    """Its stamp is in a page that a forked process would share too, so any second user shows."""

    def __init__(self, kind: SlotKind, memory: Array, offset: int, registration: Any) -> None:
        self.kind, self._memory, self._registration = kind, memory, registration
        weakref.finalize(self, _end_registration, registration, os.getpid())
        region_id = pb.RegisterRegionResponse.FromString(next(registration)).region_id
        self.place = pb.RegionOffset(region_id=region_id, offset_bytes=offset)
        self._stamp_page, self._stamp = mmap.mmap(-1, _STAMP_BYTES), bytes(_STAMP_BYTES)

    @property
    def is_registered(self) -> bool:
        return bool(self._registration.is_active())

    def fill(self, array: Array) -> tuple[bytes, Array]:
        """Copy the array in, ready for another process to read. Returns the new stamp and the copy."""
        stamp = os.urandom(_STAMP_BYTES)
        self.check_stamp(self._stamp)
        self._stamp_page[:] = self._stamp = stamp
        if self.kind.device_index is None:
            copy = np.ndarray(array.shape, array.dtype, self._memory)
            copy[...] = array
            return stamp, copy
        return stamp, copy_into(self._memory, array)

    def check_stamp(self, stamp: bytes) -> None:
        if self._stamp_page[:] != stamp:
            raise ServiceError(
                grpc.StatusCode.DATA_LOSS,
                "another request has written to this one's shared memory, so its answer cannot be trusted; "
                "send it again",
            )


def _end_registration(registration: Any, process_id: int) -> None:
    if os.getpid() == process_id:
        registration.cancel()


def _new_memfd(name: str) -> BinaryIO:
    """conda-forge's Python has no `os.memfd_create`."""
    if (file := _libc.memfd_create(name.encode(), _MFD_CLOEXEC | _MFD_ALLOW_SEALING)) < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return open(file, "rb")


class SlotPool:
    """Idle slots, bounded by count, bytes and age. Safe to share between threads. Only `register` blocks."""

    def __init__(
        self,
        register_region: Callable[..., Any],
        metadata: Callable[[bytes], Metadata],
        timeout: float | None,
    ) -> None:
        self._register_region, self._metadata, self._timeout = register_region, metadata, timeout
        self._idle_since: dict[Slot, float] = {}
        self._lock = threading.Lock()
        self._sweeper: threading.Timer | None = None
        self._closed = self._needs_names = False
        fork_guard.pools.add(self)

    def acquire(self, kind: SlotKind) -> Slot | None:
        """The one that was used last, so that those which a burst left over grow old."""
        with self._lock:
            for slot in [*reversed(self._idle_since)]:
                if slot.kind == kind:
                    del self._idle_since[slot]
                    if slot.is_registered:  # Not so once the server has restarted.
                        return slot
        return None

    def release(self, slots: Collection[Slot]) -> None:
        with self._lock:
            if self._closed:
                return
            idle = self._idle_since
            idle.update(dict.fromkeys(slots, time.monotonic()))
            while len(idle) > len(slots) and (
                len(idle) > _MAX_IDLE_SLOTS or sum(slot.kind.size for slot in idle) > _MAX_IDLE_BYTES
            ):
                del idle[next(iter(idle))]
            if not self._sweeper:
                self._schedule_sweep()

    def close(self) -> None:
        self._closed = True
        self.clear()

    def clear(self) -> None:
        with self._lock:
            self._idle_since.clear()
            if self._sweeper:
                self._sweeper.cancel()
            self._sweeper = None

    def register(self, kind: SlotKind) -> Slot:
        """A new slot. Raises `ServiceError`."""
        return (
            self._host_slot(kind) if kind.device_index is None else self._device_slot(kind, kind.device_index)
        )

    def _schedule_sweep(self) -> None:
        self._sweeper = threading.Timer(_MAX_IDLE_SECONDS / 2, self._sweep)
        self._sweeper.daemon = True
        self._sweeper.start()

    def _sweep(self) -> None:
        with self._lock:
            oldest = time.monotonic() - _MAX_IDLE_SECONDS
            self._idle_since = {slot: since for slot, since in self._idle_since.items() if since > oldest}
            self._sweeper = None
            if self._idle_since:
                self._schedule_sweep()

    def _host_slot(self, kind: SlotKind) -> Slot:
        """A file that never has a name leaves nothing behind, but only this PID namespace can find it."""
        try:
            if not self._needs_names:
                name = f"boxsieve-{secrets.token_hex(16)}"
                try:
                    with _new_memfd(name) as file:
                        fcntl.fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK)  # So that the server can map it.
                        holder = {"process_id": os.getpid(), "file_descriptor": file.fileno()}
                        return self._file_slot(kind, file.fileno(), name, holder)
                except ServiceError as error:
                    if error.code() is not grpc.StatusCode.FAILED_PRECONDITION:
                        raise
            with tempfile.NamedTemporaryFile(prefix="boxsieve-", dir=SHARED_MEMORY_DIRECTORY) as named:
                slot = self._file_slot(kind, named.fileno(), os.path.basename(named.name), None)
            self._needs_names = True
            return slot
        except OSError as error:
            raise ServiceError(
                grpc.StatusCode.FAILED_PRECONDITION,
                f"cannot make {kind.size} bytes of shared memory in {SHARED_MEMORY_DIRECTORY}: "
                f"{error.strerror}; enlarge it (--shm-size in Docker), or use another transport",
            ) from None

    def _file_slot(self, kind: SlotKind, file: int, name: str, holder: dict[str, int] | None) -> Slot:
        os.posix_fallocate(file, 0, kind.size)  # A full /dev/shm would otherwise kill us at the first write.
        request = pb.RegisterRegionRequest(shared_memory_name=name, holder=holder)
        return self._register(kind, mmap.mmap(file, kind.size), 0, request)

    def _device_slot(self, kind: SlotKind, index: int) -> Slot:
        try:
            memory, handle, offset = allocate_shared(kind.size, index)
        except InvalidInput as error:
            raise ServiceError(grpc.StatusCode.FAILED_PRECONDITION, str(error)) from None
        request = pb.RegisterRegionRequest(cuda={"ipc_handle": handle, "device_index": index})
        return self._register(kind, memory, offset, request)

    def _register(self, kind: SlotKind, memory: Any, offset: int, request: pb.RegisterRegionRequest) -> Slot:
        body = request.SerializeToString()
        try:
            registration = fork_guard.track(
                lambda: self._register_region(body, metadata=self._metadata(body)), is_stream=False
            )
        except CLOSED_CHANNEL:
            raise client_closed() from None
        # The call outlives its one reply, so a gRPC deadline would end the region too.
        watchdog = threading.Timer(self._timeout or threading.TIMEOUT_MAX, registration.cancel)
        watchdog.daemon = True
        watchdog.start()
        try:
            return Slot(kind, memory, offset, registration)
        except grpc.RpcError as error:
            if registration.cancelled():
                message = "the server did not register the shared memory in time"
                raise ServiceError(grpc.StatusCode.DEADLINE_EXCEEDED, message) from None
            raise service_error(error) from None
        finally:
            watchdog.cancel()
