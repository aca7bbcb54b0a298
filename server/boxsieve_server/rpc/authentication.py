"""The check of the bearer token, which every call but health's passes first."""

from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from grpc_health.v1 import health

from boxsieve_server.config.security import Token
from boxsieve_server.errors import Unauthenticated
from boxsieve_server.rpc.dispatcher import Context, Handler
from boxsieve_server.rpc.reports import Reporter, RequestRecord

_HEALTH_PREFIX = f"/{health.SERVICE_NAME}/"


class TokenInterceptor(grpc.aio.ServerInterceptor):
    def __init__(self, token: Callable[[], Token | None], reporter: Reporter) -> None:
        self._token, self._reporter = token, reporter

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        handler, path = await continuation(handler_call_details), handler_call_details.method
        if not path.startswith(_HEALTH_PREFIX) and (token := self._token()):
            try:
                token.check(handler_call_details.invocation_metadata)
            except Unauthenticated as error:
                # The path is the client's text unless it has a handler.
                return self._refusing(path.rpartition("/")[2] if handler else "unknown", error)
        return handler

    def _refusing(self, method: str, error: Exception) -> Handler:
        """Streaming, so that the body is never read."""

        async def refuse(_: object, context: Context) -> None:
            await context.abort(*self._reporter.failed(RequestRecord(method, context), error))

        return grpc.stream_stream_rpc_method_handler(refuse)
