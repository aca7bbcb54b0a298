"""The standard health service. The stock one would read a body of any size, and hold up a shutdown."""

import asyncio
from typing import Any

from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from boxsieve import InvalidInput
from boxsieve_protos.rpc import OPEN_INFERENCE_SERVICE, SERVICE
from boxsieve_server.errors import UnknownService
from boxsieve_server.rpc.calls import Call, Method

_NAMES = ("", SERVICE, OPEN_INFERENCE_SERVICE)
_MOST_REQUEST_BYTES = 1024


class Health:
    def __init__(self) -> None:
        self._status: Any = HealthCheckResponse.NOT_SERVING
        self._changed = asyncio.Event()
        self._ended = False

    def methods(self) -> dict[str, Method]:
        return {
            "Check": Method(self._check, most_bytes=_MOST_REQUEST_BYTES),
            "Watch": Method(self._watch, streams=True, most_bytes=_MOST_REQUEST_BYTES),
        }

    def set_serving(self, serving: bool) -> None:
        self._status = HealthCheckResponse.SERVING if serving else HealthCheckResponse.NOT_SERVING
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()

    def end_watches(self) -> None:
        self._ended = True
        self._changed.set()

    async def _check(self, call: Call) -> bytes:
        if (await call.read_request(HealthCheckRequest)).service not in _NAMES:
            raise UnknownService(f"the server's services are {SERVICE} and {OPEN_INFERENCE_SERVICE}")
        return HealthCheckResponse(status=self._status).SerializeToString()

    async def _watch(self, call: Call) -> None:
        is_known = (await call.read_request(HealthCheckRequest)).service in _NAMES
        if await call.read(call.share) is not None:  # Left unread, it would stay as long as the call.
            raise InvalidInput("Watch takes one request, got more")
        status = None
        while not self._ended or status != self._status:
            changed, status = self._changed, self._status
            told = status if is_known else HealthCheckResponse.SERVICE_UNKNOWN
            await call.write(HealthCheckResponse(status=told).SerializeToString())
            await changed.wait()
