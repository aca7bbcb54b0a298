"""Triton's shared-memory extensions: clients' own names for parts of the server's regions."""

from collections.abc import Callable
from typing import Any, NamedTuple

from boxsieve import InvalidInput
from boxsieve.engine import checks
from boxsieve_protos.inference import messages_pb2 as pb
from boxsieve_server.regions.memory import Region
from boxsieve_server.regions.opened import Regions, missing
from boxsieve_server.regions.registry import Name
from boxsieve_server.rpc.open_inference.parameters import ENCODING_HINTS, Parameters, value_of

_REGION, _SIZE, _OFFSET = "shared_memory_region", "shared_memory_byte_size", "shared_memory_offset"
_MAX_NAME_LENGTH = 256


class Place(NamedTuple):
    """Bytes that are known to lie within `region`. `parameters` are the request's words for them."""

    region: Region
    offset: int
    size: int
    parameters: dict[str, pb.InferParameter]


class _Window(NamedTuple):
    """The part of a region that a name stands for. `status` is what the protocol lists of it."""

    offset: int
    size: int
    is_cuda: bool
    status: dict[str, Any]


class SharedMemory:
    """Used on the event loop only. A name lasts until any client unregisters it, as in Triton."""

    def __init__(self, regions: Regions) -> None:
        self._regions = regions

    def register_system(self, request: pb.SystemSharedMemoryRegisterRequest) -> Any:
        status = {field: getattr(request, field) for field in ("name", "key", "offset", "byte_size")}
        window = _Window(request.offset, request.byte_size, False, status)
        self._register(request.name, window, lambda: self._regions.open_host(request.key, writable=True))
        return pb.SystemSharedMemoryRegisterResponse()

    def register_cuda(self, request: pb.CudaSharedMemoryRegisterRequest) -> Any:
        device_id = checks.integer("device_id", request.device_id)
        status = {field: getattr(request, field) for field in ("name", "device_id", "byte_size")}
        window = _Window(0, request.byte_size, True, status)
        self._register(request.name, window, lambda: self._regions.open_cuda(request.raw_handle, device_id))
        return pb.CudaSharedMemoryRegisterResponse()

    def system_status(self, request: pb.SystemSharedMemoryStatusRequest) -> Any:
        return pb.SystemSharedMemoryStatusResponse(regions=self._statuses(request.name, is_cuda=False))

    def cuda_status(self, request: pb.CudaSharedMemoryStatusRequest) -> Any:
        return pb.CudaSharedMemoryStatusResponse(regions=self._statuses(request.name, is_cuda=True))

    def unregister_system(self, request: pb.SystemSharedMemoryUnregisterRequest) -> Any:
        self._unregister(request.name, is_cuda=False)
        return pb.SystemSharedMemoryUnregisterResponse()

    def unregister_cuda(self, request: pb.CudaSharedMemoryUnregisterRequest) -> Any:
        self._unregister(request.name, is_cuda=True)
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
        region, registration = self._regions.find(Name(values[_REGION]))
        window: _Window = registration.details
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
        return Place(region, window.offset + offset, size, words)

    def _register(self, name: str, window: _Window, open_region: Callable[[], Region]) -> None:
        if not 0 < len(name) <= _MAX_NAME_LENGTH:
            raise checks.refuse("a region's name", f"1 to {_MAX_NAME_LENGTH} characters", name)
        region = open_region()
        if window.offset + window.size > region.size:
            region.release()
            raise InvalidInput(
                f"the region {checks.shown(name)} must lie within its memory of {region.size} bytes, "
                f"got {window.size} bytes at offset {window.offset}"
            )
        self._regions.register(region, Name(name), window)

    def _matching(self, name: str, is_cuda: bool) -> dict[str, Any]:
        """An empty name stands for all."""
        registrations = self._regions.registry.named().items()
        return {
            each: registration.details.status
            for each, registration in registrations
            if registration.details.is_cuda == is_cuda and name in ("", each)
        }

    def _statuses(self, name: str, is_cuda: bool) -> dict[str, Any]:
        if not (statuses := self._matching(name, is_cuda)) and name:
            self._regions.check_allowed()
            raise missing(Name(name))
        return statuses

    def _unregister(self, name: str, is_cuda: bool) -> None:
        """Clients unregister before they register, so an unknown name is no error."""
        for each in self._matching(name, is_cuda):
            self._regions.release(Name(each))
