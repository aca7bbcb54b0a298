"""boxsieve.v1 requests as computations, and their results as responses."""

import math
from functools import partial
from typing import Any

import grpc
import numpy as np
from numpy.typing import NDArray

from boxsieve import Detections, Head, InvalidInput, Options
from boxsieve.engine import checks, prepare_operator
from boxsieve_protos.detections import encode_detections
from boxsieve_protos.heads import decode_head
from boxsieve_protos.merges import decode_merge
from boxsieve_protos.operators import check_argument_names, decode_parameter
from boxsieve_protos.options import decode_options
from boxsieve_protos.rpc import MAX_ID_LENGTH
from boxsieve_protos.tensors import checked_shape, decode_tensor, dtype_of, label, serialize_with
from boxsieve_protos.v1 import postprocess_pb2 as pb
from boxsieve_server.config.models import Catalog, Model
from boxsieve_server.errors import Dropped, ModelChanged
from boxsieve_server.regions.memory import SharedTensor
from boxsieve_server.regions.opened import Regions
from boxsieve_server.rpc.dispatcher import Endpoint
from boxsieve_server.rpc.parsing import PayloadField, Payloads
from boxsieve_server.scheduling.computations import (
    IMAGE_WORK,
    CheckSize,
    Inputs,
    LibraryCall,
    Postprocessing,
    Timing,
)
from boxsieve_server.scheduling.limits import check_image_count

# These parts are checked item by item on the event loop.
_MAX_ARGUMENTS = 32
_MAX_CHOICE_BYTES = 512 * 2**10
# Checking a head and options takes longer than a small frame's kernels, and clients repeat theirs.
_CACHED_CHOICES = 256
_MAX_CACHED_BYTES = 32 * 2**10
_PART_WORK = 100_000  # Unpacking and checking one part of a merge.


class Translator:
    def __init__(self, catalog: Catalog, regions: Regions, max_images: int) -> None:
        self._catalog, self._regions, self._max_images = catalog, regions, max_images
        self._cached_choice = catalog.cached(self._decode_choice, _CACHED_CHOICES)

    def endpoints(self) -> dict[str, Endpoint]:
        def inputs_of(request_type: Any) -> PayloadField:
            return PayloadField(request_type.INPUTS_FIELD_NUMBER, pb.Tensor.DATA_FIELD_NUMBER)

        return {
            "Postprocess": Endpoint(
                pb.PostprocessRequest, self.postprocessing, inputs_of(pb.PostprocessRequest)
            ),
            "RunOperator": Endpoint(
                pb.RunOperatorRequest, self.operator_call, inputs_of(pb.RunOperatorRequest)
            ),
            "Merge": Endpoint(pb.MergeRequest, self.merge_call),
        }

    def postprocessing(self, request: pb.PostprocessRequest, payloads: Payloads) -> Postprocessing:
        request_id = request.id
        if len(request_id) > MAX_ID_LENGTH:
            raise InvalidInput(f"id must have at most {MAX_ID_LENGTH} characters, got {len(request_id)}")
        check_image_count(photo_count := len(request.image_sizes), self._max_images)
        if (patience := _max_queue_seconds(request)) == 0:
            raise Dropped
        if (revision := request.model_revision) and revision != self._catalog.find(request.model).revision:
            raise ModelChanged(
                f"the model {request.model} has changed; send the whole frame, or prefilter anew"
            )
        head, options = self._choice(request)
        job = Postprocessing(
            self._inputs(request.inputs, payloads),
            partial(_postprocess_reply, request_id, options.max_detections),
            head,
            options,
            [(size.height, size.width) for size in request.image_sizes] if photo_count else None,
            _row_subset(request.row_subset) if request.HasField("row_subset") else None,
            model=request.model,
            decoding_work=IMAGE_WORK * photo_count,
        )
        if patience < math.inf:
            job.max_queue_seconds = patience
            if request.HasField("sent_at_seconds"):
                job.sent_at = checks.number("sent_at_seconds", request.sent_at_seconds, -1e12, 1e12)
        return job

    def operator_call(self, request: pb.RunOperatorRequest, payloads: Payloads) -> LibraryCall:
        _check_count("parameters", len(request.parameters))
        inputs = self._inputs(request.inputs, payloads)
        names = [*inputs, *(parameter.name for parameter in request.parameters)]
        check_argument_names(request.name, names)
        for name in names:
            if names.count(name) > 1:
                raise InvalidInput(f"the argument {name} was given more than once")
        parameters = {parameter.name: decode_parameter(parameter) for parameter in request.parameters}
        return LibraryCall(
            inputs, _operator_reply, lambda arrays: prepare_operator(request.name, arrays | parameters)
        )

    def merge_call(self, request: pb.MergeRequest, _: Payloads) -> LibraryCall:
        """Decoded by the worker, since a request can hold many parts."""
        for count in (len(request.parts), len(request.offsets), len(request.weights)):
            check_image_count(count, self._max_images)
        check_image_count(source_count := sum(len(part.counts) for part in request.parts), self._max_images)
        work = _PART_WORK * len(request.parts) + IMAGE_WORK * source_count
        return LibraryCall({}, _merge_reply, lambda _: decode_merge(request), decoding_work=work)

    def _choice(self, request: pb.PostprocessRequest) -> tuple[Head, Options]:
        kind = request.WhichOneof("source")
        if kind is None:
            raise InvalidInput("a request must have a head or name a model, got neither")
        source = request.model if kind == "model" else request.head.SerializeToString()
        options = request.options.SerializeToString()
        size = len(source) + len(options)
        _check_count("bytes of head and options", size, _MAX_CHOICE_BYTES)
        return (self._cached_choice if size <= _MAX_CACHED_BYTES else self._decode_choice)(source, options)

    def _decode_choice(self, source: str | bytes, options: bytes) -> tuple[Head, Options]:
        if isinstance(source, str):
            model = self._catalog.find(source)
        else:
            model = Model(decode_head(pb.Head.FromString(source)), Options())
        return model.head, decode_options(pb.Options.FromString(options), model.options)

    def _inputs(self, tensors: Any, payloads: Payloads) -> Inputs:
        _check_count("inputs", len(tensors))
        inputs = {}
        for position, tensor in enumerate(tensors[:]):
            name = tensor.name
            if name in inputs:
                raise InvalidInput(f"{label(name)} was given more than once; give each input its own name")
            inputs[name] = (
                self._shared(tensor)
                if tensor.HasField("region")
                else decode_tensor(tensor, payloads.get(position))
            )
        return inputs

    def _shared(self, tensor: pb.Tensor) -> SharedTensor:
        name, place = tensor.name, tensor.region
        region = self._regions.find(place.region_id).region
        return SharedTensor(
            name, region, place.offset_bytes, checked_shape(name, tensor.shape), dtype_of(tensor)
        )


def _check_count(field: str, count: int, limit: int = _MAX_ARGUMENTS) -> None:
    if count > limit:
        raise InvalidInput(f"a request must have at most {limit} {field}, got {count}")


def _max_queue_seconds(request: pb.PostprocessRequest) -> float:
    if not request.HasField("max_queue_seconds"):
        return math.inf
    return checks.number("max_queue_seconds", request.max_queue_seconds, 0, math.inf)


def _row_subset(message: pb.RowSubset) -> tuple[NDArray[np.int32], int]:
    data = message.rows
    if len(data) % 4:
        raise InvalidInput(f"row_subset.rows must hold int32 values, got {len(data)} bytes")
    return np.frombuffer(data, "<i4"), message.row_count


def _postprocess_reply(
    request_id: str, limit: int | None, found: Detections, timing: Timing, _: CheckSize
) -> bytes:
    response = pb.PostprocessResponse(id=request_id)
    encode_detections(found, limit, response.detections)
    response.timing.queue_seconds, response.timing.compute_seconds = timing
    return response.SerializeToString()


def postprocess_refusal(request_id: str, code: grpc.StatusCode, message: str) -> bytes:
    error = pb.Error(code=code.value[0], message=message)
    return pb.PostprocessResponse(id=request_id[:MAX_ID_LENGTH], error=error).SerializeToString()


def _operator_reply(result: Any, timing: Timing, _: CheckSize) -> bytes:
    header = pb.RunOperatorResponse(timing=timing._asdict()).SerializeToString()
    unnamed = [("", output) for output in (result if isinstance(result, tuple) else [result])]
    return serialize_with(header, pb.RunOperatorResponse.OUTPUTS_FIELD_NUMBER, unnamed)


def _merge_reply(merged: Detections, timing: Timing, _: CheckSize) -> bytes:
    response = pb.MergeResponse(timing=timing._asdict())
    encode_detections(merged, None, response.detections)
    return response.SerializeToString()
