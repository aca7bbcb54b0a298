"""inference.GRPCInferenceService."""

import asyncio
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import grpc

from boxsieve_protos.inference import messages_pb2 as pb
from boxsieve_server.config.models import Catalog
from boxsieve_server.errors import NotServing, UnknownModel
from boxsieve_server.observability.statistics import Statistics
from boxsieve_server.regions.opened import Regions
from boxsieve_server.rpc.dispatcher import Context, Dispatcher, Handler
from boxsieve_server.rpc.open_inference.memory import SharedMemory
from boxsieve_server.rpc.open_inference.replies import model_statistics, stream_refusal
from boxsieve_server.rpc.open_inference.translator import Translator
from boxsieve_server.rpc.reports import RequestRecord
from boxsieve_server.rpc.streams import stream_handler


class InferenceServicer:
    def __init__(self, dispatcher: Dispatcher, catalog: Catalog, regions: Regions) -> None:
        self._dispatcher, self._catalog, self._statistics = dispatcher, catalog, Statistics()
        self._memory = SharedMemory(regions)
        self._translator = Translator(catalog, self._memory, dispatcher.settings.max_images, self._statistics)

    def handlers(self) -> dict[str, Handler]:
        dispatcher, memory = self._dispatcher, self._memory
        metadata = _server_metadata(dispatcher)
        stream = self._translator.endpoint(on_stream=True)
        return {
            "ServerLive": _unasked(lambda: pb.ServerLiveResponse(live=True)),
            "ServerReady": _unasked(lambda: pb.ServerReadyResponse(ready=self._is_ready())),
            "ServerMetadata": _unasked(lambda: metadata),
            "ModelReady": grpc.stream_unary_rpc_method_handler(self._model_ready),
            "ModelMetadata": self._asked(pb.ModelMetadataRequest, self._model_metadata),
            "ModelConfig": self._asked(pb.ModelConfigRequest, self._model_config),
            "ModelStatistics": self._asked(pb.ModelStatisticsRequest, self._model_statistics),
            "ModelInfer": dispatcher.unary(self._translator.endpoint(on_stream=False)),
            "ModelStreamInfer": stream_handler(dispatcher, stream, stream_refusal),
            "SystemSharedMemoryRegister": self._asked(
                pb.SystemSharedMemoryRegisterRequest, memory.register_system
            ),
            "SystemSharedMemoryStatus": self._asked(pb.SystemSharedMemoryStatusRequest, memory.system_status),
            "SystemSharedMemoryUnregister": self._asked(
                pb.SystemSharedMemoryUnregisterRequest, memory.unregister_system
            ),
            "CudaSharedMemoryRegister": self._asked(pb.CudaSharedMemoryRegisterRequest, memory.register_cuda),
            "CudaSharedMemoryStatus": self._asked(pb.CudaSharedMemoryStatusRequest, memory.cuda_status),
            "CudaSharedMemoryUnregister": self._asked(
                pb.CudaSharedMemoryUnregisterRequest, memory.unregister_cuda
            ),
        }

    def _asked(self, request_type: Any, respond: Callable[[Any], Any]) -> Handler:
        """A call that computes nothing, but whose request must be admitted and read."""
        method = request_type.DESCRIPTOR.name.removesuffix("Request")

        async def handle(_: object, context: Context) -> Any:
            try:
                response = respond(await self._dispatcher.read_request(context, request_type))
                return (await response if asyncio.iscoroutine(response) else response).SerializeToString()
            except Exception as error:
                await self._dispatcher.refuse(RequestRecord(method, context), error)

        return grpc.stream_unary_rpc_method_handler(handle)

    def _is_ready(self) -> bool:
        try:
            self._dispatcher.admission.check_open()
        except NotServing:
            return False
        return True

    async def _model_ready(self, _: object, context: Context) -> bytes:
        """Clients poll this, and Triton's expect false rather than an error."""
        try:
            request = await self._dispatcher.read_request(context, pb.ModelReadyRequest)
            self._translator.describe(request.name, request.version)
        except (NotServing, UnknownModel):
            return pb.ModelReadyResponse(ready=False).SerializeToString()
        except Exception as error:
            await self._dispatcher.refuse(RequestRecord("ModelReady", context), error)
        return pb.ModelReadyResponse(ready=True).SerializeToString()

    def _model_metadata(self, request: pb.ModelMetadataRequest) -> pb.ModelMetadataResponse:
        return self._translator.describe(request.name, request.version).metadata

    def _model_config(self, request: pb.ModelConfigRequest) -> pb.ModelConfigResponse:
        return pb.ModelConfigResponse(config=self._translator.describe(request.name, request.version).config)

    async def _model_statistics(self, request: pb.ModelStatisticsRequest) -> pb.ModelStatisticsResponse:
        if request.name:
            self._translator.describe(request.name, request.version)
        totals = await asyncio.to_thread(self._statistics.totals)
        names = [request.name] if request.name else self._catalog.models
        return pb.ModelStatisticsResponse(model_stats=[model_statistics(name, totals) for name in names])


def _unasked(respond: Callable[[], Any]) -> Handler:
    """A call with an empty request. It is never read, so the answer comes however busy the server is."""

    async def handle(_: object, context: Context) -> Any:
        return respond().SerializeToString()

    return grpc.stream_unary_rpc_method_handler(handle)


def _server_metadata(dispatcher: Dispatcher) -> pb.ServerMetadataResponse:
    extensions = ["model_configuration", "parameters", "statistics"]
    if dispatcher.settings.shared_memory:
        extensions.append("system_shared_memory")
        if any(backend.name != "cpu" for backend in dispatcher.backends):
            extensions.append("cuda_shared_memory")
    return pb.ServerMetadataResponse(name="boxsieve", version=version("boxsieve"), extensions=extensions)
