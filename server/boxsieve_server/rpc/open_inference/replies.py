"""Detections as the protocol's outputs, in a response or in shared memory."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import grpc
import numpy as np
from numpy.typing import NDArray

from boxsieve import Detections, InvalidInput
from boxsieve_protos.inference import messages_pb2 as pb
from boxsieve_protos.rpc import MAX_ID_LENGTH
from boxsieve_server.observability.statistics import Statistics, Totals
from boxsieve_server.rpc.open_inference.memory import Place
from boxsieve_server.rpc.open_inference.metadata import OUTPUT_FIELDS, VERSION
from boxsieve_server.rpc.open_inference.tensors import DATATYPES
from boxsieve_server.scheduling.computations import Timing


@dataclass(frozen=True, slots=True)
class Reply:
    """A job's `reply`. `outputs` are those wanted, in order, each with its place in shared memory if any."""

    model_name: str
    request_id: str
    outputs: Mapping[str, Place | None]
    on_stream: bool
    statistics: Statistics

    def __call__(self, found: Detections, timing: Timing) -> bytes:
        began = time.perf_counter_ns()
        arrays = {name: _output(found, name) for name in self.outputs}
        contents = {name: _contents(array) for name, array in arrays.items()}
        _write_shared(contents, {name: place for name, place in self.outputs.items() if place})
        envelope = _envelope(self.request_id) if self.on_stream else None
        response = envelope.infer_response if envelope else pb.ModelInferResponse(id=self.request_id)
        response.model_name, response.model_version = self.model_name, VERSION
        for name, array in arrays.items():
            place = self.outputs[name]
            response.outputs.add(
                name=name,
                datatype=DATATYPES[array.dtype],
                shape=array.shape,
                parameters=place.parameters if place else None,
            )
            # Triton's clients pair outputs with contents by position, so a shared one has an empty entry.
            response.raw_output_contents.append(b"" if place else contents[name].tobytes())
        reply = (envelope or response).SerializeToString()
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
    envelope = _envelope(request_id[:MAX_ID_LENGTH])
    envelope.error_message = f"{code.name}: {message}"
    return envelope.SerializeToString()


def _envelope(request_id: str) -> pb.ModelStreamInferResponse:
    envelope = pb.ModelStreamInferResponse()
    envelope.infer_response.id = request_id
    envelope.infer_response.parameters["triton_final_response"].bool_param = True
    return envelope


def _output(found: Detections, name: str) -> NDArray[Any]:
    if name in OUTPUT_FIELDS:
        array: NDArray[Any] = getattr(found, OUTPUT_FIELDS[name])
        return array[:, None] if array.ndim == 1 else array
    if name == "detection_names":
        return _padded([image.names for image in found], np.full(found.scores.shape, "", object))
    packed = [each.packed() for each in found.masks or ()]
    if name == "detection_mask_windows":
        return _padded([windows for windows, _ in packed], np.zeros((*found.scores.shape, 4), np.int32))
    longest = max((len(bits) for _, bits in packed), default=0)
    return _padded([bits for _, bits in packed], np.zeros((len(found), longest), np.uint8))


def _padded(images: list[Any], padding: NDArray[Any]) -> NDArray[Any]:
    for row, image in zip(padding, images, strict=True):
        row[: len(image)] = image
    return padding


def _contents(array: NDArray[Any]) -> NDArray[Any]:
    """The protocol gives each text as its length and then its bytes."""
    if array.dtype != object:
        return array
    texts = [text.encode() for text in array.flat]
    return np.frombuffer(b"".join(len(text).to_bytes(4, "little") + text for text in texts), np.uint8)


def _write_shared(arrays: Mapping[str, NDArray[Any]], places: Mapping[str, Place]) -> None:
    """Nothing is written unless everything fits and is still registered."""
    with ExitStack() as borrowed:
        for name, place in places.items():
            if arrays[name].nbytes > place.size:
                raise InvalidInput(
                    f"the output {name} needs {arrays[name].nbytes} bytes for the shape "
                    f"{list(arrays[name].shape)}, but its shared_memory_byte_size is {place.size}; "
                    "raise that, or lower max_detections"
                )
            borrowed.enter_context(place.region.borrowed())
        for name, place in places.items():
            place.region.write(place.offset, arrays[name])
