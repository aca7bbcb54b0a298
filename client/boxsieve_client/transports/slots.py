"""Memory of ours that the server has registered, reused from request to request.

An input is copied into a slot, so its owner may overwrite it at once. A slot that is dropped, or whose
process dies, ends its RegisterRegion call, and with that the server lets go of it.
"""

import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import grpc
import numpy as np

from boxsieve import InvalidInput
from boxsieve.engine import Array, on_host
from boxsieve_client.connection.channel import Metadata
from boxsieve_client.errors import ServiceError, service_error
from boxsieve_protos.rpc import SHARED_MEMORY_DIRECTORY
from boxsieve_protos.v1 import postprocess_pb2 as pb

_SMALLEST_SLOT_BYTES = 2**16
_MAX_IDLE_SLOTS = 64


class SlotKind(NamedTuple):
    """`device_index` is None on the host. `size` is a power of two, so that varying shapes share slots."""

    device_index: int | None
    size: int

    @classmethod
    def of(cls, array: Array) -> "SlotKind":
        size = max(1 << (array.nbytes - 1).bit_length(), _SMALLEST_SLOT_BYTES)
        return cls(None if on_host(array) else array.device.id, size)


class Slot:
    def __init__(self, kind: SlotKind, memory: Array, offset: int, registration: Any) -> None:
        self.kind, self._memory, self._registration = kind, memory, registration
        weakref.finalize(self, registration.cancel)
        region_id = pb.RegisterRegionResponse.FromString(next(registration)).region_id
        self.place = pb.RegionOffset(region_id=region_id, offset_bytes=offset)

    @property
    def is_registered(self) -> bool:
        return bool(self._registration.is_active())

    def fill(self, array: Array) -> Array:
        """Copy the array in, ready for another process to read, and return the copy."""
        if self.kind.device_index is None:
            copy = np.ndarray(array.shape, array.dtype, self._memory)
            copy[...] = array
            return copy
        from boxsieve_client.transports.device_memory import copy_into

        return copy_into(self._memory, array)


class SlotPool:
    """Safe to share between threads. Only `add` blocks."""

    def __init__(
        self,
        register_region: Callable[..., Any],
        metadata: Callable[[bytes], Metadata],
        timeout: float | None,
    ) -> None:
        self._register_region, self._metadata, self._timeout = register_region, metadata, timeout
        self._idle: list[Slot] = []
        self._lock = threading.Lock()

    def take(self, kind: SlotKind) -> Slot | None:
        with self._lock:
            for slot in reversed(self._idle):
                if slot.kind == kind:
                    self._idle.remove(slot)
                    if slot.is_registered:  # Not so once the server has restarted.
                        return slot
        return None

    def put_back(self, slots: Iterable[Slot]) -> None:
        with self._lock:
            self._idle += slots

    def trim(self) -> None:
        with self._lock:
            del self._idle[:-_MAX_IDLE_SLOTS]

    def clear(self) -> None:
        with self._lock:
            self._idle.clear()

    def add(self, kind: SlotKind) -> None:
        """Make an idle slot and register it. Raises `ServiceError`."""
        index = kind.device_index
        self.put_back([self._host_slot(kind) if index is None else self._device_slot(kind, index)])

    def _host_slot(self, kind: SlotKind) -> Slot:
        try:
            # The name goes as soon as the server has opened it, so a crash leaves nothing behind.
            with tempfile.NamedTemporaryFile(prefix="boxsieve-", dir=SHARED_MEMORY_DIRECTORY) as file:
                # Claims the pages now. A full /dev/shm would otherwise kill us at the first write.
                os.posix_fallocate(file.fileno(), 0, kind.size)
                request = pb.RegisterRegionRequest(shared_memory_name=os.path.basename(file.name))
                return self._register(kind, mmap.mmap(file.fileno(), kind.size), 0, request)
        except OSError as error:
            raise ServiceError(
                grpc.StatusCode.FAILED_PRECONDITION,
                f"cannot make {kind.size} bytes of shared memory in {SHARED_MEMORY_DIRECTORY}: "
                f"{error.strerror}; enlarge it (--shm-size in Docker), or use another transport",
            ) from None

    def _device_slot(self, kind: SlotKind, index: int) -> Slot:
        from boxsieve_client.transports.device_memory import allocate_shared

        try:
            memory, handle, offset = allocate_shared(kind.size, index)
        except InvalidInput as error:
            raise ServiceError(grpc.StatusCode.FAILED_PRECONDITION, str(error)) from None
        request = pb.RegisterRegionRequest(cuda={"ipc_handle": handle, "device_index": index})
        return self._register(kind, memory, offset, request)

    def _register(self, kind: SlotKind, memory: Any, offset: int, request: pb.RegisterRegionRequest) -> Slot:
        body = request.SerializeToString()
        registration = self._register_region(body, metadata=self._metadata(body))
        # The call outlives its one reply, so a gRPC deadline would end the region too.
        watchdog = threading.Timer(self._timeout or threading.TIMEOUT_MAX, registration.cancel)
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
