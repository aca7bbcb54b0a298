"""Detections as the protocol's outputs, in a response or in shared memory."""

import io
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import grpc
import numpy as np
from numpy.typing import NDArray

from boxsieve import Detections, InvalidInput
from boxsieve_protos.inference import messages_pb2 as pb
from boxsieve_protos.rpc import MAX_ID_LENGTH
from boxsieve_protos.tensors import field_prefix
from boxsieve_server.observability.statistics import Statistics, Totals
from boxsieve_server.rpc.open_inference.memory import Place
from boxsieve_server.rpc.open_inference.metadata import MASK_OUTPUTS, OUTPUT_FIELDS, VERSION
from boxsieve_server.rpc.open_inference.tensors import DATATYPES
from boxsieve_server.scheduling.computations import CheckSize, Timing


class _Output(NamedTuple):
    datatype: str
    shape: tuple[int, ...]
    contents: NDArray[Any]


@dataclass(frozen=True, slots=True)
class Reply:
    """A job's `reply`. `outputs` are those wanted, in order, each with its place in shared memory if any."""

    model_name: str
    request_id: str
    outputs: Mapping[str, Place | None]
    adds_masks: bool  # The request chose no outputs, so it gets the masks too if there are any.
    on_stream: bool
    statistics: Statistics

    def __call__(self, found: Detections, timing: Timing, check_size: CheckSize) -> bytes:
        began = time.perf_counter_ns()
        names = [*self.outputs, *(MASK_OUTPUTS if self.adds_masks and found.masks is not None else ())]
        outputs = {name: _output(found, name, check_size) for name in names}
        check_size(sum(output.contents.nbytes for output in outputs.values()))
        _write_shared(outputs, {name: place for name, place in self.outputs.items() if place})
        response = (
            _stream_response(self.request_id) if self.on_stream else pb.ModelInferResponse(id=self.request_id)
        )
        response.model_name, response.model_version = self.model_name, VERSION
        # Serialized fields can be concatenated, which saves copying each output through the message.
        parts: list[Any] = []
        for name, (datatype, shape, contents) in outputs.items():
            place = self.outputs.get(name)
            response.outputs.add(
                name=name, datatype=datatype, shape=shape, parameters=place.parameters if place else None
            )
            # Triton's clients pair outputs with contents by position, so a shared one has an empty entry.
            data = b"" if place else contents.reshape(-1).view(np.uint8)
            parts += field_prefix(response.RAW_OUTPUT_CONTENTS_FIELD_NUMBER, len(data)), data
        parts.insert(0, response.SerializeToString())
        if self.on_stream:
            number = pb.ModelStreamInferResponse.INFER_RESPONSE_FIELD_NUMBER
            parts.insert(0, field_prefix(number, sum(map(len, parts))))
        reply = b"".join(parts)
        self.statistics.record(
            self.model_name,
            requests=1,
            images=len(found),
            queue=round(timing.queue_seconds * 1e9),
            compute_infer=round(timing.compute_seconds * 1e9),
            compute_output=time.perf_counter_ns() - began,
        )
        return reply


def model_statistics(name: str, totals: Totals) -> pb.ModelStatistics:
    """Reading the inputs is part of `compute_infer`. Each request counts as an execution."""
    count = totals[name, "requests"]
    steps = {
        step: totals[name, step] for step in ("queue", "compute_input", "compute_infer", "compute_output")
    }
    steps["success"] = sum(steps.values())
    return pb.ModelStatistics(
        name=name,
        version=VERSION,
        inference_count=totals[name, "images"],
        execution_count=count,
        inference_stats={step: {"count": count, "ns": ns} for step, ns in steps.items()},
    )


def stream_refusal(request_id: str, code: grpc.StatusCode, message: str) -> bytes:
    response = _stream_response(request_id[:MAX_ID_LENGTH])
    envelope = pb.ModelStreamInferResponse(infer_response=response, error_message=f"{code.name}: {message}")
    return envelope.SerializeToString()


def _stream_response(request_id: str) -> pb.ModelInferResponse:
    response = pb.ModelInferResponse(id=request_id)
    response.parameters["triton_final_response"].bool_param = True
    return response


def _output(found: Detections, name: str, check_size: CheckSize) -> _Output:
    if name == "detection_names":
        return _Output("BYTES", found.scores.shape, _names(found, check_size))
    if name in OUTPUT_FIELDS:
        array: NDArray[Any] = getattr(found, OUTPUT_FIELDS[name])
        array = np.ascontiguousarray(array[:, None] if array.ndim == 1 else array)
    elif found.masks is None:
        raise InvalidInput(f"the output {name} needs a model with masks, their input, and the option masks")
    elif name == "detection_mask_windows":
        windows = [masks.packed()[0] for masks in found.masks]
        array = _padded(windows, np.zeros((*found.scores.shape, 4), np.int32))
    else:
        bits = [masks.packed()[1] for masks in found.masks]
        longest = max(map(len, bits), default=0)
        check_size(len(found) * longest)
        array = _padded(bits, np.zeros((len(found), longest), np.uint8))
    return _Output(DATATYPES[array.dtype], array.shape, array)


def _padded(images: list[Any], padding: NDArray[Any]) -> NDArray[Any]:
    for row, image in zip(padding, images, strict=True):
        row[: len(image)] = image
    return padding


def _names(found: Detections, check_size: CheckSize) -> NDArray[np.uint8]:
    """The protocol gives each text as its length, in four bytes, and then its bytes."""

    @cache
    def encoded(name: str) -> bytes:
        return len(data := name.encode()).to_bytes(4, "little") + data

    images, width = [[encoded(name) for name in image.names] for image in found], found.scores.shape[1]
    check_size(sum(sum(map(len, texts)) + 4 * (width - len(texts)) for texts in images))
    contents = io.BytesIO()
    for texts in images:
        contents.writelines(texts)
        contents.write(bytes(4 * (width - len(texts))))
    return np.frombuffer(contents.getbuffer(), np.uint8)


def _write_shared(outputs: Mapping[str, _Output], places: Mapping[str, Place]) -> None:
    """Nothing is written unless everything fits and is still registered."""
    with ExitStack() as borrowed:
        for name, place in places.items():
            if outputs[name].contents.nbytes > place.size:
                raise InvalidInput(
                    f"the output {name} needs {outputs[name].contents.nbytes} bytes for the shape "
                    f"{list(outputs[name].shape)}, but its shared_memory_byte_size is {place.size}; "
                    "raise that, or lower max_detections"
                )
            borrowed.enter_context(place.region.borrowed())
        for name, place in places.items():
            place.region.write(place.offset, outputs[name].contents)
