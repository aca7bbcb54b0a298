"""The descriptors that reflection serves.

The protocol's service is in the package "inference", which tritonclient defines too. Declared in a
pool of its own, it can never clash with that.
"""

from collections.abc import Iterable

from google.protobuf import descriptor_pb2, descriptor_pool

from boxsieve_protos.inference import messages_pb2 as pb
from boxsieve_protos.rpc import OPEN_INFERENCE_SERVICE

_STREAM = "ModelStreamInfer"


def reflection_pool(methods: Iterable[str], other_services: Iterable[str]) -> descriptor_pool.DescriptorPool:
    """The protocol's service with these methods, beside services whose files import nothing."""
    pool = descriptor_pool.DescriptorPool()
    others = [descriptor_pool.Default().FindServiceByName(name).file for name in other_services]
    for file in (*others, pb.DESCRIPTOR):
        pool.AddSerializedFile(file.serialized_pb)
    package, name = OPEN_INFERENCE_SERVICE.split(".")
    declaration = descriptor_pb2.FileDescriptorProto(
        name="boxsieve_protos/inference/service.proto",
        syntax="proto3",
        package=package,
        dependency=[pb.DESCRIPTOR.name],
    )
    declaration.service.add(name=name, method=map(_method, methods))
    pool.AddSerializedFile(declaration.SerializeToString())
    return pool


def _method(name: str) -> descriptor_pb2.MethodDescriptorProto:
    streams = name == _STREAM
    return descriptor_pb2.MethodDescriptorProto(
        name=name,
        input_type=f".{pb.DESCRIPTOR.package}.{'ModelInfer' if streams else name}Request",
        output_type=f".{pb.DESCRIPTOR.package}.{name}Response",
        client_streaming=streams,
        server_streaming=streams,
    )
