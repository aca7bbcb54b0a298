"""What every call passes first, whichever servicer it is for."""

from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from grpc_health.v1 import health

from boxsieve_server.calls import Context, Handler, abort
from boxsieve_server.errors import Unauthenticated
from boxsieve_server.security import Token

_HEALTH_PREFIX = f"/{health.SERVICE_NAME}/"


class Gate(grpc.aio.ServerInterceptor):
    def __init__(self, token: Token) -> None:
        self._token = token

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        if not handler_call_details.method.startswith(_HEALTH_PREFIX):
            try:
                self._token.check(handler_call_details.invocation_metadata)
            except Unauthenticated as error:
                return _refusing(error)
        return await continuation(handler_call_details)


def _refusing(error: Exception) -> Handler:
    """Streaming, so that the body is never read."""

    async def refuse(_: object, context: Context) -> None:
        await abort(context, error)

    return grpc.stream_stream_rpc_method_handler(refuse)
