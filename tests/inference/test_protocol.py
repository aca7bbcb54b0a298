"""Our messages against tritonclient's descriptors, and the service as reflection shows it."""

import pytest
import tritonclient.grpc as triton
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from boxsieve_protos.inference import messages_pb2
from tests.frames import random_rows

THEIR_POOL = triton.service_pb2.DESCRIPTOR.pool
SERVICE = "inference.GRPCInferenceService"


def local_name(descriptor):
    return descriptor and descriptor.full_name.partition("inference.")[2]


def on_the_wire(field):
    kind = local_name(field.message_type or field.enum_type)
    return field.number, field.type, field.is_repeated, kind, bool(field.containing_oneof)


def with_nested(messages):
    for message in messages:
        yield message
        yield from with_nested(message.nested_types)


@pytest.mark.parametrize("ours", messages_pb2.DESCRIPTOR.message_types_by_name.values(), ids=local_name)
def test_each_field_is_the_protocols(ours):
    for message in with_nested([ours]):
        theirs = THEIR_POOL.FindMessageTypeByName(f"inference.{local_name(message)}")
        for field in message.fields:
            assert on_the_wire(field) == on_the_wire(theirs.fields_by_name[field.name]), field.full_name


def test_each_data_type_is_the_protocols():
    assert set(messages_pb2.DataType.items()) == set(triton.model_config_pb2.DataType.items())


def test_reflection_shows_the_protocols_methods(channel):
    def signature(method):
        types = map(local_name, (method.input_type, method.output_type))
        return *types, method.client_streaming, method.server_streaming

    database = ProtoReflectionDescriptorDatabase(channel)
    assert SERVICE in database.get_services()
    ours = DescriptorPool(database).FindServiceByName(SERVICE).methods
    theirs = THEIR_POOL.FindServiceByName(SERVICE).methods_by_name
    assert len(ours) == 15
    for method in ours:
        assert signature(method) == signature(theirs[method.name])


def test_the_hints_that_kserves_client_adds_are_ignored(channel):
    rows, hint = random_rows(), messages_pb2.InferParameter
    infer = channel.unary_unary(f"/{SERVICE}/ModelInfer", None, messages_pb2.ModelInferResponse.FromString)
    request = messages_pb2.ModelInferRequest(model_name="table", raw_input_contents=[rows.tobytes()])
    tensor = request.inputs.add(name="output", datatype="FP32", shape=rows.shape)
    output = request.outputs.add(name="detection_boxes")
    expected = infer(request.SerializeToString())
    tensor.parameters["binary_data_size"].CopyFrom(hint(int64_param=rows.nbytes))
    output.parameters["binary_data"].CopyFrom(hint(bool_param=True))
    for part in (request, tensor, output):
        part.parameters["content_type"].CopyFrom(hint(string_param="np"))
    assert infer(request.SerializeToString()) == expected
