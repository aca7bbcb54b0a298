"""ModelInfer requests as computations."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from numpy.typing import NDArray

from boxsieve import Head, InvalidInput
from boxsieve.engine import checks
from boxsieve_protos.inference import messages_pb2 as pb
from boxsieve_protos.rpc import MAX_ID_LENGTH
from boxsieve_protos.tensors import label
from boxsieve_server.config.models import IMAGE_SIZES, Catalog
from boxsieve_server.errors import UnknownModel
from boxsieve_server.observability.statistics import Statistics
from boxsieve_server.regions.memory import SharedTensor
from boxsieve_server.rpc.dispatcher import Endpoint
from boxsieve_server.rpc.open_inference.memory import Place, SharedMemory
from boxsieve_server.rpc.open_inference.metadata import MASK_OUTPUTS, OUTPUT_FIELDS, VERSION, Description
from boxsieve_server.rpc.open_inference.parameters import read_options
from boxsieve_server.rpc.open_inference.replies import Reply
from boxsieve_server.rpc.open_inference.tensors import Input, from_raw, from_typed, spec_of
from boxsieve_server.rpc.parsing import PayloadField, Payloads
from boxsieve_server.scheduling.computations import IMAGE_WORK, Postprocessing
from boxsieve_server.scheduling.limits import check_image_count

_MAX_INPUTS = 26  # Three maps for each of eight strides, prototypes and image sizes.
_MOST_LISTED = 128  # The library knows a call again by a few pairs. Many take long to list.

Tensor = NDArray[Any] | SharedTensor


class Translator:
    def __init__(
        self, catalog: Catalog, memory: SharedMemory, max_images: int, statistics: Statistics
    ) -> None:
        self._statistics = statistics
        self._catalog, self._memory, self._max_images = catalog, memory, max_images
        self._description = catalog.cached(lambda name: Description(name, catalog.find(name), max_images))

    def describe(self, name: str, version: str) -> Description:
        description = self._description(name)
        if version not in ("", VERSION):
            raise UnknownModel(
                f"the model {name} has only the version {VERSION}, got {checks.shown(version)}"
            )
        return description

    def endpoint(self, on_stream: bool) -> Endpoint:
        return Endpoint(
            pb.ModelInferRequest,
            partial(self._translate, on_stream),
            PayloadField(pb.ModelInferRequest.RAW_INPUT_CONTENTS_FIELD_NUMBER),
        )

    def _translate(
        self, on_stream: bool, request: pb.ModelInferRequest, payloads: Payloads
    ) -> Postprocessing:
        name, request_id = request.model_name, request.id
        if len(request_id) > MAX_ID_LENGTH:
            raise InvalidInput(f"id must have at most {MAX_ID_LENGTH} characters, got {len(request_id)}")
        usual_outputs = self.describe(name, request.model_version).outputs
        model = self._catalog.find(name)
        outputs = self._outputs(request.outputs, model.head) or dict.fromkeys(usual_outputs)
        options = read_options(request.parameters, model.options)
        inputs = self._inputs(request, payloads)
        image_sizes = self._image_sizes(inputs.pop(IMAGE_SIZES)) if IMAGE_SIZES in inputs else None
        return Postprocessing(
            inputs,
            Reply(name, request_id, outputs, not request.outputs, on_stream, self._statistics),
            model.head,
            options,
            image_sizes,
            model=name,
            decoding_work=0 if image_sizes is None else IMAGE_WORK * len(image_sizes),
        )

    def _outputs(self, requested: Iterable[Any], head: Head) -> dict[str, Place | None]:
        outputs, offered = {}, [*OUTPUT_FIELDS, *["detection_names"] * bool(head.class_names), *MASK_OUTPUTS]
        for output in requested:
            name = checks.choice("an output's name", output.name, offered)
            if name in outputs:
                raise InvalidInput(f"the output {name} was asked for more than once")
            outputs[name] = self._memory.place_of(f"the output {name}", output.parameters)
        return outputs

    def _inputs(self, request: pb.ModelInferRequest, payloads: Payloads) -> dict[str, Tensor]:
        if len(request.inputs) > _MAX_INPUTS:
            raise InvalidInput(f"a request must have at most {_MAX_INPUTS} inputs, got {len(request.inputs)}")
        inputs: dict[str, Tensor] = {}
        carried: list[Input] = []
        for tensor in request.inputs:
            name = tensor.name
            if name in inputs or any(name == each.name for each in carried):
                raise InvalidInput(f"{label(name)} was given more than once; give each input its own name")
            place = self._memory.place_of(label(name), tensor.parameters)
            if (place or request.raw_input_contents) and tensor.contents.ListFields():
                raise InvalidInput(f"{label(name)} must not have contents beside raw or shared ones")
            if place:
                inputs[name] = _shared(tensor, place)
            else:
                carried.append(tensor)
        return inputs | _carried(carried, request.raw_input_contents, payloads)

    def _image_sizes(self, tensor: Tensor) -> Any:
        """Planning needs the values, so these few bytes are read at once even from shared memory."""
        if tensor.shape[1:] != (2,):
            raise checks.refuse(f"the shape of {IMAGE_SIZES}", "[B, 2], as height, width", list(tensor.shape))
        check_image_count(tensor.shape[0], self._max_images)
        if isinstance(tensor, SharedTensor):
            with tensor.region.borrowed():
                return tensor.region.read(tensor).tolist()
        return list(map(tuple, tensor.tolist())) if len(tensor) <= _MOST_LISTED else tensor


def _shared(tensor: Input, place: Place) -> SharedTensor:
    spec = spec_of(tensor)
    if spec.nbytes != place.size:
        raise InvalidInput(
            f"{label(tensor.name)} must have a shared_memory_byte_size of {spec.nbytes} for the shape "
            f"{list(spec.shape)} in {tensor.datatype}, got {place.size}"
        )
    return SharedTensor(tensor.name, place.region, place.offset, spec.shape, spec.dtype)


def _carried(tensors: list[Input], raw_contents: Any, payloads: Payloads) -> dict[str, NDArray[Any]]:
    if not raw_contents:
        return {tensor.name: from_typed(tensor) for tensor in tensors}
    if len(raw_contents) != len(tensors):
        raise InvalidInput(
            f"raw_input_contents must have an entry for each of the {len(tensors)} inputs that are not in "
            f"shared memory, got {len(raw_contents)}"
        )
    return {
        tensor.name: from_raw(tensor, payloads.get(position) or raw_contents[position])
        for position, tensor in enumerate(tensors)
    }
