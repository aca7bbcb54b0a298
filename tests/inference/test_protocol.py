"""Our messages against tritonclient's descriptors, and the service as reflection shows it."""

import pytest
import tritonclient.grpc as triton
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from boxsieve_protos.inference import messages_pb2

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
    assert set(messages_pb2.DataType.items()) < set(triton.model_config_pb2.DataType.items())


def test_reflection_shows_the_protocols_methods(channel):
    def signature(method):
        types = map(local_name, (method.input_type, method.output_type))
        return *types, method.client_streaming, method.server_streaming

    database = ProtoReflectionDescriptorDatabase(channel)
    assert SERVICE in database.get_services()
    ours = DescriptorPool(database).FindServiceByName(SERVICE).methods
    theirs = THEIR_POOL.FindServiceByName(SERVICE).methods_by_name
    assert len(ours) == 14
    for method in ours:
        assert signature(method) == signature(theirs[method.name])
