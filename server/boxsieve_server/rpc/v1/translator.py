"""boxsieve.v1 requests as computations, and their results as responses."""

import math
import struct
from functools import partial
from typing import Any, NamedTuple

import grpc
import numpy as np
from numpy.typing import NDArray

from boxsieve import Detections, Head, InvalidInput, Options
from boxsieve.engine import checks, prepare_operator
from boxsieve_protos.detections import as_field, serialize_detections
from boxsieve_protos.heads import decode_head
from boxsieve_protos.merges import decode_merge
from boxsieve_protos.operators import check_argument_names, decode_parameter
from boxsieve_protos.options import decode_options
from boxsieve_protos.rpc import MAX_ID_LENGTH
from boxsieve_protos.tensors import checked_shape, dtype_of, label, serialize_with, view_bytes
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
# Checking a request takes longer than a small frame's kernels. Clients repeat its whole form, and where the
# rows or photos change, at least its choice of head and options.
_CACHED_FORMS, _MAX_CACHED_FORM_BYTES = 1024, 4 * 2**10
_CACHED_CHOICES, _MAX_CACHED_CHOICE_BYTES = 256, 32 * 2**10
_PART_WORK = 100_000  # Unpacking and checking one part of a merge.

_ROW_NUMBER = np.dtype("<i4")
_REQUEST = pb.PostprocessRequest
_FRAME_PAYLOADS = PayloadField(
    _REQUEST.INPUTS_FIELD_NUMBER,
    pb.Tensor.DATA_FIELD_NUMBER,
    _REQUEST.ROW_SUBSET_FIELD_NUMBER,
    pb.RowSubset.ROWS_FIELD_NUMBER,
    sum(
        1 << _REQUEST.DESCRIPTOR.fields_by_name[name].number
        for name in ("id", "max_queue_seconds", "sent_at_seconds")
    ),
)
_OPERATOR_PAYLOADS = PayloadField(pb.RunOperatorRequest.INPUTS_FIELD_NUMBER, pb.Tensor.DATA_FIELD_NUMBER)


class _TensorForm(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    place: tuple[str, int] | None  # A region's id, and the offset in it.


class _Form(NamedTuple):
    """A `PostprocessRequest`, checked, but for what changes from frame to frame."""

    head: Head
    options: Options
    model: str
    tensors: list[_TensorForm]
    image_sizes: tuple[tuple[int, int], ...]
    full_row_count: int | None


class Translator:
    def __init__(self, catalog: Catalog, regions: Regions, max_images: int) -> None:
        self._catalog, self._regions, self._max_images = catalog, regions, max_images
        self._cached_form = catalog.cached(lambda form: self._form(_REQUEST.FromString(form)), _CACHED_FORMS)
        self._cached_choice = catalog.cached(self._decode_choice, _CACHED_CHOICES)

    def endpoints(self) -> dict[str, Endpoint]:
        return {
            "Postprocess": Endpoint(pb.PostprocessRequest, self.postprocessing, _FRAME_PAYLOADS),
            "RunOperator": Endpoint(pb.RunOperatorRequest, self.operator_call, _OPERATOR_PAYLOADS),
            "Merge": Endpoint(pb.MergeRequest, self.merge_call),
        }

    def postprocessing(self, request: pb.PostprocessRequest, payloads: Payloads) -> Postprocessing:
        request_id = request.id
        if len(request_id) > MAX_ID_LENGTH:
            raise InvalidInput(f"id must have at most {MAX_ID_LENGTH} characters, got {len(request_id)}")
        if (patience := _max_queue_seconds(request)) == 0:
            raise Dropped
        form = payloads.get("form")
        head, options, model, tensors, image_sizes, full_row_count = (
            self._cached_form(form) if form and len(form) <= _MAX_CACHED_FORM_BYTES else self._form(request)
        )
        job = Postprocessing(
            self._inputs(tensors, request, payloads),
            partial(_postprocess_reply, request_id, options.max_detections),
            head,
            options,
            image_sizes or None,
            None if full_row_count is None else (_row_numbers(request, payloads), full_row_count),
            model=model,
            decoding_work=IMAGE_WORK * len(image_sizes),
        )
        if patience < math.inf:
            job.max_queue_seconds = patience
            if request.HasField("sent_at_seconds"):
                job.sent_at = checks.number("sent_at_seconds", request.sent_at_seconds, -1e12, 1e12)
        return job

    def operator_call(self, request: pb.RunOperatorRequest, payloads: Payloads) -> LibraryCall:
        _check_count("parameters", len(request.parameters))
        inputs = self._inputs(_tensor_forms(request.inputs), request, payloads)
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

    def _form(self, request: pb.PostprocessRequest) -> _Form:
        check_image_count(len(request.image_sizes), self._max_images)
        if (revision := request.model_revision) and revision != self._catalog.find(request.model).revision:
            raise ModelChanged(
                f"the model {request.model} has changed; send the whole frame, or prefilter anew"
            )
        return _Form(
            *self._choice(request),
            request.model,
            _tensor_forms(request.inputs),
            tuple((size.height, size.width) for size in request.image_sizes),
            request.row_subset.row_count if request.HasField("row_subset") else None,
        )

    def _choice(self, request: pb.PostprocessRequest) -> tuple[Head, Options]:
        kind = request.WhichOneof("source")
        if kind is None:
            raise InvalidInput("a request must have a head or name a model, got neither")
        source = request.model if kind == "model" else request.head.SerializeToString()
        options = request.options.SerializeToString()
        size = len(source) + len(options)
        _check_count("bytes of head and options", size, _MAX_CHOICE_BYTES)
        return (self._cached_choice if size <= _MAX_CACHED_CHOICE_BYTES else self._decode_choice)(
            source, options
        )

    def _decode_choice(self, source: str | bytes, options: bytes) -> tuple[Head, Options]:
        if isinstance(source, str):
            model = self._catalog.find(source)
        else:
            model = Model(decode_head(pb.Head.FromString(source)), Options())
        return model.head, decode_options(pb.Options.FromString(options), model.options)

    def _inputs(self, tensors: list[_TensorForm], request: Any, payloads: Payloads) -> Inputs:
        inputs: dict[str, Any] = {}
        for position, (name, shape, dtype, place) in enumerate(tensors):
            if place:
                inputs[name] = SharedTensor(name, self._regions.find(place[0]).region, place[1], shape, dtype)
            else:
                data = payloads.get(position) or request.inputs[position].data
                inputs[name] = view_bytes(name, data, shape, dtype)
        return inputs


def _tensor_forms(tensors: Any) -> list[_TensorForm]:
    _check_count("inputs", len(tensors))
    forms: dict[str, _TensorForm] = {}
    for tensor in tensors:
        name, region = tensor.name, tensor.region
        if name in forms:
            raise InvalidInput(f"{label(name)} was given more than once; give each input its own name")
        place = (region.region_id, region.offset_bytes) if tensor.HasField("region") else None
        forms[name] = _TensorForm(name, checked_shape(name, tensor.shape), dtype_of(tensor), place)
    return list(forms.values())


def _check_count(field: str, count: int, limit: int = _MAX_ARGUMENTS) -> None:
    if count > limit:
        raise InvalidInput(f"a request must have at most {limit} {field}, got {count}")


def _max_queue_seconds(request: pb.PostprocessRequest) -> float:
    if not request.HasField("max_queue_seconds"):
        return math.inf
    return checks.number("max_queue_seconds", request.max_queue_seconds, 0, math.inf)


def _row_numbers(request: pb.PostprocessRequest, payloads: Payloads) -> NDArray[np.int32]:
    data = payloads.get("rows") or request.row_subset.rows
    if len(data) % 4:
        raise InvalidInput(f"row_subset.rows must hold int32 values, got {len(data)} bytes")
    return np.ndarray(len(data) // 4, _ROW_NUMBER, data)


def _postprocess_reply(
    request_id: str, limit: int | None, found: Detections, timing: Timing, _: CheckSize
) -> bytes:
    parts = as_field(pb.PostprocessResponse.DETECTIONS_FIELD_NUMBER, serialize_detections(found, limit))
    if request_id:
        parts += as_field(pb.PostprocessResponse.ID_FIELD_NUMBER, [request_id.encode()])
    return b"".join([*parts, _timing_field(pb.PostprocessResponse.TIMING_FIELD_NUMBER, *timing)])


def _timing_field(number: int, queue_seconds: float, compute_seconds: float) -> bytes:
    """Its tag and length, and then each double after its own tag."""
    return struct.pack("<BBBdBd", number << 3 | 2, 18, 0x09, queue_seconds, 0x11, compute_seconds)


def postprocess_refusal(request_id: str, code: grpc.StatusCode, message: str) -> bytes:
    error = pb.Error(code=code.value[0], message=message)
    return pb.PostprocessResponse(id=request_id[:MAX_ID_LENGTH], error=error).SerializeToString()


def _operator_reply(result: Any, timing: Timing, _: CheckSize) -> bytes:
    header = pb.RunOperatorResponse(timing=timing._asdict()).SerializeToString()
    unnamed = [("", output) for output in (result if isinstance(result, tuple) else [result])]
    return serialize_with(header, pb.RunOperatorResponse.OUTPUTS_FIELD_NUMBER, unnamed)


def _merge_reply(merged: Detections, timing: Timing, _: CheckSize) -> bytes:
    parts = as_field(pb.MergeResponse.DETECTIONS_FIELD_NUMBER, serialize_detections(merged, None))
    return b"".join([*parts, _timing_field(pb.MergeResponse.TIMING_FIELD_NUMBER, *timing)])
