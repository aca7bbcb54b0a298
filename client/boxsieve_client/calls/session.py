"""`Session`: what one client holds, and how it encodes its requests."""

import reprlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import grpc

from boxsieve import Head, InvalidInput
from boxsieve.engine import (
    Array,
    MergeRequest,
    as_array,
    checks,
    named_arrays,
    on_host,
    prefilter,
    prefilter_pays,
)
from boxsieve_client.calls.query import Query
from boxsieve_client.calls.remote_ops import OperatorCall
from boxsieve_client.connection.channel import Endpoint
from boxsieve_client.errors import ServiceError, service_error
from boxsieve_client.frame import Frame, frame_id
from boxsieve_client.server_info import Model, ServerInfo, decode_server_info
from boxsieve_client.transports.requests import MERGE, POSTPROCESS, RUN_OPERATOR, EncodedRequest
from boxsieve_client.transports.slots import SlotPool
from boxsieve_client.transports.transport import TRANSPORTS, NeedsSetup, Transport
from boxsieve_protos.merges import encode_merge
from boxsieve_protos.v1 import postprocess_pb2 as pb

_DEFAULT_PATIENCE_S = 60.0


class Session:
    """Its blocking channel serves set-up, and connects only when first used."""

    def __init__(
        self, endpoint: Endpoint, transport: str, timeout: float | None, frames_in_flight: int
    ) -> None:
        self.endpoint, self.closed = endpoint, False
        self.timeout = None if timeout is None else checks.number("timeout", timeout, 1e-6, 1e6)
        self.patience_s = (self.timeout or _DEFAULT_PATIENCE_S) if endpoint.retry else None
        self.frames_in_flight = checks.integer("frames_in_flight", frames_in_flight, 1, 2**16)
        checks.choice("transport", transport, TRANSPORTS)
        self.methods = endpoint.connect()
        self._slots = SlotPool(self.methods.register_region, endpoint.metadata, self.timeout)
        self.transport = Transport(transport, self._slots, endpoint.target.replicated)
        self._models: dict[str, Model] = {}

    def close(self) -> None:
        self.closed = True
        self._slots.clear()
        self.methods.channel.close()

    def check_open(self) -> None:
        if self.closed:
            raise ServiceError(grpc.StatusCode.CANCELLED, "the client was closed")

    def server_info(self) -> ServerInfo:
        """Blocks."""
        ask = self.methods.unary["GetServerInfo"]
        try:
            return decode_server_info(ask(b"", timeout=self.timeout, metadata=self.endpoint.identity))
        except grpc.RpcError as error:
            raise service_error(error) from None

    def pack_frame(self, query: Query, frame: Frame) -> EncodedRequest:
        """Raises `InvalidInput` and `NeedsSetup`."""
        if self.transport.name == "prefilter" and isinstance(query.source, str):
            query = query.spelled_out(self._model(query.source))
        given = _arrays(frame.inputs, query.source)
        arrays = self.transport.staged(given)
        request = pb.PostprocessRequest(id=frame_id(frame))
        if frame.image_sizes is not None:
            for height, width in _image_sizes(frame.image_sizes, arrays):
                request.image_sizes.add(height=height, width=width)
        if isinstance(query.source, Head) and self._prefilters(arrays, query.source, query):
            arrays, subset = prefilter(arrays, query.source, query.options)
            request.row_subset.rows = subset.rows.astype("<i4", copy=False).tobytes()
            request.row_subset.row_count = subset.row_count
        packet = self.transport.pack(POSTPROCESS, query.serialized + request.SerializeToString(), arrays)
        packet.frame_id, packet.deliver = request.id, _delivery(given)
        return packet

    def pack_operator(self, call: OperatorCall) -> EncodedRequest:
        """Raises `InvalidInput` and `NeedsSetup`."""
        packet = self.transport.pack(RUN_OPERATOR, call.header, self.transport.staged(call.arrays))
        packet.deliver = _delivery(call.arrays)
        return packet

    def pack_merge(self, request: MergeRequest) -> EncodedRequest:
        """Detections are small, so they travel inline under every transport."""
        body = encode_merge(request).SerializeToString()
        return EncodedRequest(MERGE, body, body, deliver=_delivery(request.batches[0]))

    def _prefilters(self, arrays: dict[str, Array], head: Head, query: Query) -> bool:
        if self.transport.name != "auto":
            return self.transport.name == "prefilter"
        return all(map(on_host, arrays.values())) and prefilter_pays(arrays, head, query.options)

    def _model(self, name: str) -> Model:
        def look_up() -> None:
            self._models = self.server_info().models
            if name not in self._models:
                known = f"its models are {', '.join(self._models)}" if self._models else "it has none"
                raise InvalidInput(f"the server has no model {reprlib.repr(name)}; {known}")

        if name not in self._models:
            raise NeedsSetup(look_up)
        return self._models[name]


def _arrays(inputs: Any, source: Head | str) -> dict[str, Array]:
    if isinstance(source, Head):
        return named_arrays(inputs, source)
    if not isinstance(inputs, Mapping):
        return {"": as_array("inputs", inputs)}
    return {str(name): as_array(str(name), value) for name, value in inputs.items()}


def _image_sizes(sizes: Any, arrays: Mapping[str, Array]) -> tuple[tuple[int, int], ...]:
    is_list = checks.is_sequence(sizes) and all(map(checks.is_sequence, sizes))
    # On the wire, no sizes at all would mean input pixels.
    if not is_list or (len(sizes) == 0 and all(array.ndim and len(array) for array in arrays.values())):
        raise checks.refuse(
            "image_sizes", "one (height, width) for each image, such as [(1080, 1920)]", sizes
        )
    return checks.each("image_sizes", sizes, checks.size)


def _delivery(inputs: Mapping[str, Array]) -> Callable[[Any], Any] | None:
    """What moves a result to the GPU that an input is on, if any."""
    for array in inputs.values():
        if not on_host(array):
            from boxsieve_client.transports.device_memory import to_device

            return partial(to_device, array.device.id)
    return None
