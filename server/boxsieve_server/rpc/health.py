"""The standard health service."""

import asyncio
from typing import Any

from grpc_health.v1 import health, health_pb2

from boxsieve_protos.rpc import OPEN_INFERENCE_SERVICE, SERVICE

_Response = health_pb2.HealthCheckResponse
_NAMES = ("", SERVICE, OPEN_INFERENCE_SERVICE)


class Health(health.aio.HealthServicer):
    """The stock `Watch` stops telling every watcher once any one leaves, and it holds up a shutdown."""

    def __init__(self) -> None:
        super().__init__()
        self._status: Any = _Response.NOT_SERVING
        self._changed = asyncio.Event()
        self._ended = False

    async def set_serving(self, serving: bool) -> None:
        self._status = _Response.SERVING if serving else _Response.NOT_SERVING
        for name in _NAMES:
            await self.set(name, self._status)
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()

    def end_watches(self) -> None:
        self._ended = True
        self._changed.set()

    async def Watch(self, request: health_pb2.HealthCheckRequest, context: Any) -> None:
        while not self._ended:
            changed = self._changed
            status = self._status if request.service in _NAMES else _Response.SERVICE_UNKNOWN
            await context.write(_Response(status=status))
            await changed.wait()
