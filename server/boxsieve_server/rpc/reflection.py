"""The standard reflection service, with its requests read as all others are."""

from collections.abc import AsyncIterator, Iterable
from typing import Any

from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha import reflection
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest

from boxsieve_server.rpc.calls import Call, Method
from boxsieve_server.rpc.parsing import parse


def reflection_methods(services: Iterable[str], pool: DescriptorPool) -> dict[str, Method]:
    servicer: Any = reflection.aio.ReflectionServicer(services, pool)

    async def requests(call: Call) -> AsyncIterator[Any]:
        while (body := await call.read(call.share, may_idle=True)) is not None:
            yield parse(ServerReflectionRequest, body)

    async def serve(call: Call) -> None:
        async for response in servicer.ServerReflectionInfo(requests(call), None):
            await call.write(response.SerializeToString())

    return {"ServerReflectionInfo": Method(serve, streams=True)}
