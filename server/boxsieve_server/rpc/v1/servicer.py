"""The service's methods."""

from importlib.metadata import version

from boxsieve import InvalidInput
from boxsieve_protos.models import encode_model
from boxsieve_protos.operators import OPERATORS
from boxsieve_protos.v1 import postprocess_pb2 as pb
from boxsieve_server.config.models import Catalog
from boxsieve_server.regions.memory import Region
from boxsieve_server.regions.opened import Regions
from boxsieve_server.rpc.calls import Call, Method
from boxsieve_server.rpc.dispatcher import Dispatcher
from boxsieve_server.rpc.streams import stream_method
from boxsieve_server.rpc.v1.translator import Translator, postprocess_refusal


class PostprocessServicer:
    def __init__(self, dispatcher: Dispatcher, catalog: Catalog, regions: Regions) -> None:
        self._dispatcher, self._regions = dispatcher, regions
        self._translator = Translator(catalog, regions, dispatcher.settings.max_images)
        self._info = catalog.cached(lambda: _server_info(dispatcher, catalog).SerializeToString())

    def methods(self) -> dict[str, Method]:
        dispatcher, endpoints = self._dispatcher, self._translator.endpoints()
        return {
            **{name: dispatcher.unary(endpoint) for name, endpoint in endpoints.items()},
            "PostprocessStream": stream_method(dispatcher, endpoints["Postprocess"], postprocess_refusal),
            "GetServerInfo": Method(self._get_server_info),
            "RegisterRegion": Method(self._register_region, streams=True),
        }

    async def _get_server_info(self, _: Call) -> bytes:
        return self._info()

    async def _register_region(self, call: Call) -> None:
        regions = self._regions
        region = self._open(await self._dispatcher.read_request(call, pb.RegisterRegionRequest))
        region_id = regions.register(region)
        try:
            response = pb.RegisterRegionResponse(region_id=region_id, size_bytes=region.size)
            await call.write(response.SerializeToString())
            await self._dispatcher.admission.drained.wait()  # The client's going cancels this task.
        finally:
            regions.release(region_id)

    def _open(self, request: pb.RegisterRegionRequest) -> Region:
        if request.HasField("cuda"):
            return self._regions.open_cuda(request.cuda.ipc_handle, request.cuda.device_index)
        if request.HasField("holder"):
            name, holder = request.shared_memory_name, request.holder
            return self._regions.open_held(name, holder.process_id, holder.file_descriptor)
        if request.HasField("shared_memory_name"):
            return self._regions.open_host(request.shared_memory_name)
        raise InvalidInput("a region must have shared_memory_name or cuda, got neither")


def _server_info(dispatcher: Dispatcher, catalog: Catalog) -> pb.GetServerInfoResponse:
    info = pb.GetServerInfoResponse(
        version=version("boxsieve"),
        operators=OPERATORS,
        shared_memory=dispatcher.settings.shared_memory,
        max_message_bytes=dispatcher.settings.largest_request,
        max_result_bytes=dispatcher.settings.max_result_bytes,
        connection_age_seconds=dispatcher.settings.connection_age_seconds,
    )
    for backend in dispatcher.backends:
        info.devices.add(name=backend.name, description=backend.description)
    for name, model in catalog.models.items():
        info.models[name].CopyFrom(encode_model(model.head, model.options))
    return info
