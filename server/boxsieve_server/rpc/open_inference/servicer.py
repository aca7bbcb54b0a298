"""inference.GRPCInferenceService."""

import asyncio
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

from google.protobuf.message import Message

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
        dispatcher, memory, translator = self._dispatcher, self._memory, self._translator
        metadata = _server_metadata(dispatcher)
        responders: dict[str, Callable[[Any], Any]] = {
            "ModelMetadata": lambda request: translator.describe(request.name, request.version).metadata,
            "ModelConfig": lambda request: {
                "config": translator.describe(request.name, request.version).config
            },
            "ModelStatistics": self._model_statistics,
        }
        for kind in ("System", "Cuda"):
            responders[f"{kind}SharedMemoryRegister"] = partial(memory.register, kind)
            responders[f"{kind}SharedMemoryStatus"] = partial(memory.status, kind)
            responders[f"{kind}SharedMemoryUnregister"] = partial(memory.unregister, kind)
        return {
            "ServerLive": _without_request(lambda: pb.ServerLiveResponse(live=True)),
            "ServerReady": _without_request(lambda: pb.ServerReadyResponse(ready=self._is_ready())),
            "ServerMetadata": _without_request(lambda: metadata),
            "ModelReady": Method(self._model_ready),
            "ModelInfer": dispatcher.unary(translator.endpoint(on_stream=False)),
            "ModelStreamInfer": stream_method(
                dispatcher, translator.endpoint(on_stream=True), stream_refusal
            ),
            **{name: Method(partial(self._answer, name, each)) for name, each in responders.items()},
        }

    async def _answer(self, method: str, respond: Callable[[Any], Any], call: Call) -> Any:
        """A call that computes nothing, but must be admitted. `respond` gives its response or its fields."""
        response = respond(await self._dispatcher.read_request(call, getattr(pb, f"{method}Request")))
        response = await response if asyncio.iscoroutine(response) else response
        if not isinstance(response, Message):
            response = getattr(pb, f"{method}Response")(**response or {})
        return response.SerializeToString()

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

    async def _model_statistics(self, request: pb.ModelStatisticsRequest) -> dict[str, Any]:
        if request.name:
            self._translator.describe(request.name, request.version)
        totals = await asyncio.to_thread(self._statistics.totals)
        names = [request.name] if request.name else self._catalog.models
        return {"model_stats": [model_statistics(name, totals) for name in names]}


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
