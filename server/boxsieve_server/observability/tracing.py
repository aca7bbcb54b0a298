"""OpenTelemetry tracing: a span for each call, sent where the standard OTEL_* variables say."""

from collections.abc import AsyncIterator, Awaitable, Callable
from inspect import iscoroutinefunction
from typing import Any

import grpc

from boxsieve_server.errors import CannotStart


def tracing_interceptors() -> list[Any]:
    try:
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
        from opentelemetry.instrumentation.grpc import aio_server_interceptor, filters
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError as error:
        raise CannotStart(f"--tracing needs boxsieve's otel extra: {error}") from None
    resource = Resource.create({"service.name": "boxsieve"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource)  # Sends its last spans when Python exits.
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return [aio_server_interceptor(provider, filters.negate(filters.health_check())), _AsGenerators()]


class _AsGenerators(grpc.aio.ServerInterceptor):
    """The standard interceptor iterates over a streaming handler, and ours write to their context."""

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        handler = await continuation(handler_call_details)
        if handler is None or not iscoroutinefunction(handler.stream_stream):
            return handler

        async def generate(requests: Any, context: Any) -> AsyncIterator[bytes]:
            await handler.stream_stream(requests, context)
            return
            yield

        return grpc.stream_stream_rpc_method_handler(generate)
