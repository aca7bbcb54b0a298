"""Triton's shared-memory extensions: clients' own names for parts of the server's regions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from boxsieve import InvalidInput
from boxsieve.engine import checks
from boxsieve_protos.inference import messages_pb2 as pb
from boxsieve_server.errors import RegionUnavailable
from boxsieve_server.regions import Region, Regions
from boxsieve_server.rpc.open_inference.parameters import ENCODING_HINTS, Parameters, value_of

_REGION, _SIZE, _OFFSET = "shared_memory_region", "shared_memory_byte_size", "shared_memory_offset"
_MAX_NAME_LENGTH = 256


class Place(NamedTuple):
    """Bytes that are known to lie within `region`. `parameters` are the request's words for them."""

    region: Region
    offset: int
    size: int
    parameters: dict[str, pb.InferParameter]


@dataclass(frozen=True)
class _Window:
    region_id: str
    offset: int
    size: int
    status: Any


class SharedMemory:
    """Used on the event loop only. A name lasts until any client unregisters it, as in Triton."""

    def __init__(self, regions: Regions) -> None:
        self._regions = regions
        self._system: dict[str, _Window] = {}
        self._cuda: dict[str, _Window] = {}

    def register_system(self, request: pb.SystemSharedMemoryRegisterRequest) -> Any:
        status = pb.SystemSharedMemoryStatusResponse.RegionStatus(
            name=request.name, key=request.key, offset=request.offset, byte_size=request.byte_size
        )
        self._system[request.name] = self._open(
            status, request.offset, lambda: self._regions.register_host(request.key, writable=True)
        )
        return pb.SystemSharedMemoryRegisterResponse()

    def register_cuda(self, request: pb.CudaSharedMemoryRegisterRequest) -> Any:
        device_id = checks.integer("device_id", request.device_id)
        status = pb.CudaSharedMemoryStatusResponse.RegionStatus(
            name=request.name, device_id=device_id, byte_size=request.byte_size
        )
        self._cuda[request.name] = self._open(
            status, 0, lambda: self._regions.register_cuda(request.raw_handle, device_id)
        )
        return pb.CudaSharedMemoryRegisterResponse()

    def system_status(self, request: pb.SystemSharedMemoryStatusRequest) -> Any:
        return pb.SystemSharedMemoryStatusResponse(regions=self._statuses(self._system, request.name))

    def cuda_status(self, request: pb.CudaSharedMemoryStatusRequest) -> Any:
        return pb.CudaSharedMemoryStatusResponse(regions=self._statuses(self._cuda, request.name))

    def unregister_system(self, request: pb.SystemSharedMemoryUnregisterRequest) -> Any:
        self._close(self._system, request.name)
        return pb.SystemSharedMemoryUnregisterResponse()

    def unregister_cuda(self, request: pb.CudaSharedMemoryUnregisterRequest) -> Any:
        self._close(self._cuda, request.name)
        return pb.CudaSharedMemoryUnregisterResponse()

    def place_of(self, tensor: str, parameters: Parameters) -> Place | None:
        """Where a tensor's parameters put it, if in shared memory. `tensor` is how errors call it."""
        values = {}
        for name in parameters:
            if name in ENCODING_HINTS:
                continue
            checks.choice(f"a parameter of {tensor}", name, (_REGION, _SIZE, _OFFSET))
            values[name] = value_of(name, parameters[name])
        if not values:
            return None
        if not isinstance(values.get(_REGION), str) or _SIZE not in values:
            raise InvalidInput(f"{tensor} needs both a string {_REGION} and a {_SIZE} to be in shared memory")
        window = self._find(self._system if values[_REGION] in self._system else self._cuda, values[_REGION])
        size, offset = (
            checks.integer(f"the {name} of {tensor}", values.get(name, 0), high=checks.INT64_MAX)
            for name in (_SIZE, _OFFSET)
        )
        if offset + size > window.size:
            raise InvalidInput(
                f"{tensor} must lie within its region of {window.size} bytes, "
                f"got {size} bytes at offset {offset}"
            )
        # New messages, since the request's own would keep all of it in memory.
        words = {
            _REGION: pb.InferParameter(string_param=values[_REGION]),
            _SIZE: pb.InferParameter(int64_param=size),
            _OFFSET: pb.InferParameter(int64_param=offset),
        }
        return Place(self._regions.find(window.region_id), window.offset + offset, size, words)

    def _open(self, status: Any, offset: int, register: Callable[[], str]) -> _Window:
        name, size = status.name, status.byte_size
        if not 0 < len(name) <= _MAX_NAME_LENGTH:
            raise checks.refuse("a region's name", f"1 to {_MAX_NAME_LENGTH} characters", name)
        if name in self._system or name in self._cuda:
            raise InvalidInput(f"the region {checks.shown(name)} is already registered; unregister it first")
        region_id = register()
        true_size = self._regions.find(region_id).size
        if offset + size > true_size:
            self._regions.release(region_id)
            raise InvalidInput(
                f"the region {checks.shown(name)} must lie within its memory of {true_size} bytes, "
                f"got {size} bytes at offset {offset}"
            )
        return _Window(region_id, offset, size, status)

    def _find(self, windows: dict[str, _Window], name: str) -> _Window:
        if name not in windows:
            self._regions.check_allowed()
            raise RegionUnavailable(
                f"this server holds no region {checks.shown(name)}; register it with each replica, "
                "and again after a restart"
            )
        return windows[name]

    def _statuses(self, windows: dict[str, _Window], name: str) -> dict[str, Any]:
        return {each: self._find(windows, each).status for each in ([name] if name else windows)}

    def _close(self, windows: dict[str, _Window], name: str) -> None:
        """Clients unregister before they register, so an unknown name is no error."""
        for each in [name] if name else list(windows):
            if window := windows.pop(each, None):
                self._regions.release(window.region_id)
