"""inference.GRPCInferenceService."""

import asyncio
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from boxsieve_protos.inference import messages_pb2 as pb
from boxsieve_server.config.models import Catalog
from boxsieve_server.errors import NotServing, UnknownModel
from boxsieve_server.observability.statistics import Statistics
from boxsieve_server.regions.opened import Regions
from boxsieve_server.rpc.calls import Call, Method
from boxsieve_server.rpc.dispatcher import Dispatcher
from boxsieve_server.rpc.open_inference.memory import SharedMemory
from boxsieve_server.rpc.open_inference.replies import model_statistics, stream_refusal
from boxsieve_server.rpc.open_inference.translator import Translator
from boxsieve_server.rpc.streams import stream_method


class InferenceServicer:
    def __init__(self, dispatcher: Dispatcher, catalog: Catalog, regions: Regions) -> None:
        self._dispatcher, self._catalog, self._statistics = dispatcher, catalog, Statistics()
        self._memory = SharedMemory(regions)
        self._translator = Translator(catalog, self._memory, dispatcher.settings.max_images, self._statistics)

    def methods(self) -> dict[str, Method]:
        dispatcher, memory = self._dispatcher, self._memory
        metadata = _server_metadata(dispatcher)
        stream = self._translator.endpoint(on_stream=True)
        return {
            "ServerLive": _without_request(lambda: pb.ServerLiveResponse(live=True)),
            "ServerReady": _without_request(lambda: pb.ServerReadyResponse(ready=self._is_ready())),
            "ServerMetadata": _without_request(lambda: metadata),
            "ModelReady": Method(self._model_ready),
            "ModelMetadata": self._with_request(pb.ModelMetadataRequest, self._model_metadata),
            "ModelConfig": self._with_request(pb.ModelConfigRequest, self._model_config),
            "ModelStatistics": self._with_request(pb.ModelStatisticsRequest, self._model_statistics),
            "ModelInfer": dispatcher.unary(self._translator.endpoint(on_stream=False)),
            "ModelStreamInfer": stream_method(dispatcher, stream, stream_refusal),
            "SystemSharedMemoryRegister": self._with_request(
                pb.SystemSharedMemoryRegisterRequest, memory.register_system
            ),
            "SystemSharedMemoryStatus": self._with_request(
                pb.SystemSharedMemoryStatusRequest, memory.system_status
            ),
            "SystemSharedMemoryUnregister": self._with_request(
                pb.SystemSharedMemoryUnregisterRequest, memory.unregister_system
            ),
            "CudaSharedMemoryRegister": self._with_request(
                pb.CudaSharedMemoryRegisterRequest, memory.register_cuda
            ),
            "CudaSharedMemoryStatus": self._with_request(
                pb.CudaSharedMemoryStatusRequest, memory.cuda_status
            ),
            "CudaSharedMemoryUnregister": self._with_request(
                pb.CudaSharedMemoryUnregisterRequest, memory.unregister_cuda
            ),
        }

    def _with_request(self, request_type: Any, respond: Callable[[Any], Any]) -> Method:
        """A call that computes nothing, but whose request must be admitted and read."""

        async def handle(call: Call) -> Any:
            response = respond(await self._dispatcher.read_request(call, request_type))
            return (await response if asyncio.iscoroutine(response) else response).SerializeToString()

        return Method(handle)

    def _is_ready(self) -> bool:
        try:
            self._dispatcher.admission.check_open()
        except NotServing:
            return False
        return True

    async def _model_ready(self, call: Call) -> bytes:
        """Clients poll this, and Triton's expect false rather than an error."""
        try:
            request = await self._dispatcher.read_request(call, pb.ModelReadyRequest)
            self._translator.describe(request.name, request.version)
        except (NotServing, UnknownModel):
            return pb.ModelReadyResponse(ready=False).SerializeToString()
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


def _without_request(respond: Callable[[], Any]) -> Method:
    """A call with an empty request. It is never read, so the answer comes however busy the server is."""

    async def handle(_: Call) -> Any:
        return respond().SerializeToString()

    return Method(handle)


def _server_metadata(dispatcher: Dispatcher) -> pb.ServerMetadataResponse:
    extensions = ["model_configuration", "parameters", "statistics"]
    if dispatcher.settings.shared_memory:
        extensions.append("system_shared_memory")
        if any(backend.name != "cpu" for backend in dispatcher.backends):
            extensions.append("cuda_shared_memory")
    return pb.ServerMetadataResponse(name="boxsieve", version=version("boxsieve"), extensions=extensions)
