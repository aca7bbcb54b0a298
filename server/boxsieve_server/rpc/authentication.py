"""The check of the bearer token, which every call but health's passes first."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from inspect import isasyncgen
from typing import Any

import grpc
from grpc_health.v1 import health

from boxsieve_server.config.security import Token
from boxsieve_server.errors import Unauthenticated
from boxsieve_server.rpc.calls import Context, Handler
from boxsieve_server.rpc.reports import Reporter, RequestRecord

_HEALTH_PREFIX = f"/{health.SERVICE_NAME}/"


class TokenInterceptor(grpc.aio.ServerInterceptor):
    """Used on the event loop only."""

    def __init__(self, token: Token, reporter: Reporter) -> None:
        self._token, self._reporter = token, reporter
        self._open_streams: set[asyncio.Timeout] = set()

    def replace(self, token: Token) -> None:
        """A new token ends the streams that were opened with the old one."""
        if token != self._token:
            self._token = token
            while self._open_streams:
                self._open_streams.pop().reschedule(0)

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        handler, path = await continuation(handler_call_details), handler_call_details.method
        if path.startswith(_HEALTH_PREFIX):
            return handler
        method = path.rpartition("/")[2] if handler else "unknown"  # Otherwise it is the client's text.
        try:
            self._token.check(handler_call_details.invocation_metadata)
        except Unauthenticated as error:
            # Streaming, so that the body is never read.
            return grpc.stream_stream_rpc_method_handler(partial(self._refuse, method, error))
        return self._until_replaced(method, handler) if handler and handler.stream_stream else handler

    async def _refuse(self, method: str, error: Exception, _: object, context: Context) -> None:
        record = RequestRecord(method, context, context.invocation_metadata() or ())
        await context.abort(*self._reporter.failed(record, error))

    def _until_replaced(self, method: str, handler: Any) -> Handler:
        async def serve(requests: Any, context: Context) -> None:
            try:
                async with asyncio.timeout(None) as lifetime:
                    self._open_streams.add(lifetime)
                    if isasyncgen(call := handler.stream_stream(requests, context)):
                        async for reply in call:
                            await context.write(reply)
                    else:
                        await call
            except TimeoutError:
                error = Unauthenticated("the server's token was replaced; call again with the new one")
                await self._refuse(method, error, requests, context)
            finally:
                self._open_streams.discard(lifetime)

        return grpc.stream_stream_rpc_method_handler(
            serve, handler.request_deserializer, handler.response_serializer
        )
