"""Triton's shared-memory extensions: clients' own names for parts of the server's regions."""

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
_STATUS_FIELDS = {
    "System": ("name", "key", "offset", "byte_size"),
    "Cuda": ("name", "device_id", "byte_size"),
}


class Place(NamedTuple):
    """Bytes that are known to lie within `region`. `parameters` are the request's words for them."""

    region: Region
    offset: int
    size: int
    parameters: dict[str, pb.InferParameter]


class SharedMemory:
    """Used on the event loop only. A name lasts until any client unregisters it, as in Triton.

    A `kind` is "System" or "Cuda". A registration's details are its kind and what the protocol lists of it.
    """

    def __init__(self, regions: Regions) -> None:
        self._regions = regions

    def register(self, kind: str, request: Any) -> None:
        name, status = request.name, {field: getattr(request, field) for field in _STATUS_FIELDS[kind]}
        if not 0 < len(name) <= _MAX_NAME_LENGTH:
            raise checks.refuse("a region's name", f"1 to {_MAX_NAME_LENGTH} characters", name)
        if kind == "Cuda":
            region = self._regions.open_cuda(
                request.raw_handle, checks.integer("device_id", request.device_id)
            )
        else:
            region = self._regions.open_host(request.key, writable=True)
        if (offset := status.get("offset", 0)) + request.byte_size > region.size:
            region.release()
            raise InvalidInput(
                f"the region {checks.shown(name)} must lie within its memory of {region.size} bytes, "
                f"got {request.byte_size} bytes at offset {offset}"
            )
        self._regions.register(region, Name(name), (kind, status))

    def status(self, kind: str, request: Any) -> dict[str, Any]:
        if not (statuses := self._matching(kind, request.name)) and request.name:
            self._regions.check_allowed()
            raise missing(Name(request.name))
        return {"regions": statuses}

    def unregister(self, kind: str, request: Any) -> None:
        """Clients unregister before they register, so an unknown name is no error."""
        for name in self._matching(kind, request.name):
            self._regions.release(Name(name))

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
        _, status = registration.details
        size, offset = (
            checks.integer(f"the {name} of {tensor}", values.get(name, 0), high=checks.INT64_MAX)
            for name in (_SIZE, _OFFSET)
        )
        if offset + size > status["byte_size"]:
            raise InvalidInput(
                f"{tensor} must lie within its region of {status['byte_size']} bytes, "
                f"got {size} bytes at offset {offset}"
            )
        # New messages, since the request's own would keep all of it in memory.
        words = {
            _REGION: pb.InferParameter(string_param=values[_REGION]),
            _SIZE: pb.InferParameter(int64_param=size),
            _OFFSET: pb.InferParameter(int64_param=offset),
        }
        return Place(region, status.get("offset", 0) + offset, size, words)

    def _matching(self, kind: str, name: str) -> dict[str, Any]:
        """The statuses of that kind. An empty name stands for all."""
        statuses = (status for each, status in self._regions.registry.details() if each == kind)
        return {status["name"]: status for status in statuses if name in ("", status["name"])}
