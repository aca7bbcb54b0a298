"""boxsieve.v1.PostprocessService."""

from importlib.metadata import version

import grpc

from boxsieve import InvalidInput
from boxsieve_protos.heads import encode_head
from boxsieve_protos.operators import OPERATORS
from boxsieve_protos.options import encode_options
from boxsieve_protos.v1 import postprocess_pb2 as pb
from boxsieve_server.calls import Context, Handler
from boxsieve_server.core import Core
from boxsieve_server.reports import Visit
from boxsieve_server.streams import stream_handler
from boxsieve_server.translator import Translator, postprocess_refusal


class PostprocessServicer:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._info = _server_info(core).SerializeToString()

    def handlers(self) -> dict[str, Handler]:
        core, calls = self._core, self._core.calls
        translator = Translator(core.models, core.regions, core.settings.max_images)
        stream = translator.postprocess_method("PostprocessStream")
        return {
            **{method.name: calls.unary(method) for method in translator.unary_methods()},
            stream.name: stream_handler(calls, stream, postprocess_refusal),
            "GetServerInfo": grpc.stream_unary_rpc_method_handler(self._get_server_info),
            "RegisterRegion": grpc.stream_stream_rpc_method_handler(self._register_region),
        }

    async def _get_server_info(self, _: object, context: Context) -> bytes:
        return self._info

    async def _register_region(self, _: object, context: Context) -> None:
        regions = self._core.regions
        try:
            region_id = self._register(await self._core.calls.read_request(context, pb.RegisterRegionRequest))
        except Exception as error:
            await self._core.calls.refuse(Visit("RegisterRegion", context), error)
        try:
            response = pb.RegisterRegionResponse(region_id=region_id, size_bytes=regions.find(region_id).size)
            await context.write(response.SerializeToString())
            await self._core.drained.wait()  # Or until the client goes, which cancels this task.
        finally:
            regions.release(region_id)

    def _register(self, request: pb.RegisterRegionRequest) -> str:
        if request.HasField("cuda"):
            return self._core.regions.register_cuda(request.cuda.ipc_handle, request.cuda.device_index)
        if request.HasField("shared_memory_name"):
            return self._core.regions.register_host(request.shared_memory_name)
        raise InvalidInput("a region must have shared_memory_name or cuda, got neither")


def _server_info(core: Core) -> pb.GetServerInfoResponse:
    info = pb.GetServerInfoResponse(
        version=version("boxsieve"),
        operators=OPERATORS,
        shared_memory=core.settings.shared_memory,
        max_message_bytes=core.settings.max_message_bytes,
        max_result_bytes=core.settings.max_result_bytes,
    )
    for backend in core.backends:
        info.devices.add(name=backend.name, description=backend.description)
    for name, model in core.models.items():
        info.models[name].head.CopyFrom(encode_head(model.head))
        info.models[name].options.CopyFrom(encode_options(model.options))
    return info
