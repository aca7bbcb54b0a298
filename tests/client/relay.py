"""A server in this process that passes requests to a real one, and fails as it is told to."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from boxsieve_client.connection.channel import CHANNEL_OPTIONS, Methods
from boxsieve_protos.rpc import SERVICE
from tests.servers import shared_server


class Fault(NamedTuple):
    """How one call ends. A stream first gives `answers` replies."""

    status: str
    answers: int = 0
    lasting: bool = False


class Relay:
    """Each call takes the next of `faults`, while there are any."""

    def __init__(self, faults, methods):
        self.call_count = 0
        self.health = health.HealthServicer()
        self.set_health("SERVING")
        self._faults, self._forward = iter(faults), methods.unary["Postprocess"]

    def set_health(self, status):
        self.health.set(SERVICE, health_pb2.HealthCheckResponse.ServingStatus.Value(status))

    def unary(self, body, context):
        if fault := self._next_fault():
            _fail(context, fault)
        return self._forward(body)

    def stream(self, bodies, context):
        fault = self._next_fault()
        yield from map(self._forward, itertools.islice(bodies, fault and fault.answers))
        if fault and fault.status != "OK":
            _fail(context, fault)

    def _next_fault(self):
        self.call_count += 1
        return next(self._faults, None)


def _fail(context, fault):
    if fault.lasting:
        context.set_trailing_metadata([("grpc-retry-pushback-ms", "-1")])
    context.abort(grpc.StatusCode[fault.status], "as told")


@contextmanager
def running_relay(faults=()):
    with grpc.insecure_channel(shared_server().address, CHANNEL_OPTIONS) as channel:
        methods = Methods(channel)
        relay, server = Relay(faults, methods), grpc.server(ThreadPoolExecutor(8))
        handlers = {
            "GetServerInfo": grpc.unary_unary_rpc_method_handler(
                lambda body, _: methods.unary["GetServerInfo"](body)
            ),
            "Postprocess": grpc.unary_unary_rpc_method_handler(relay.unary),
            "PostprocessStream": grpc.stream_stream_rpc_method_handler(relay.stream),
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, handlers)])
        health_pb2_grpc.add_HealthServicer_to_server(relay.health, server)
        relay.port = server.add_insecure_port("127.0.0.1:0")
        relay.address = f"127.0.0.1:{relay.port}"
        server.start()
        try:
            yield relay
        finally:
            server.stop(0).wait()
