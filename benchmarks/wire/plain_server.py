"""The baseline: the server that one would write with grpcio and the lean code."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
from google.protobuf.wrappers_pb2 import BytesValue

from benchmarks import lean
from benchmarks.frames import DEPLOYMENT
from boxsieve_server.allocator import keep_freed_memory

_SERVICE, _METHOD = "plain.Detector", "Postprocess"


class PlainClient:
    def __init__(self, channel: grpc.Channel) -> None:
        path = f"/{_SERVICE}/{_METHOD}"
        self._call = channel.unary_unary(path, BytesValue.SerializeToString, BytesValue.FromString)

    def postprocess(self, frame: np.ndarray) -> list[np.ndarray]:
        reply = self._call(BytesValue(value=frame.tobytes()))
        return [np.frombuffer(reply.value, np.float32).reshape(-1, 6)]


def _postprocess(request: BytesValue, _: grpc.ServicerContext) -> BytesValue:
    frame = np.frombuffer(request.value, np.float32).reshape(1, 84, -1)
    return BytesValue(value=lean.postprocess(frame, "yolov8", DEPLOYMENT)[0].tobytes())


def _serve() -> None:
    keep_freed_memory()
    handler = grpc.unary_unary_rpc_method_handler(
        _postprocess, BytesValue.FromString, BytesValue.SerializeToString
    )
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler(_SERVICE, {_METHOD: handler})]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"listening on 127.0.0.1:{port}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    _serve()
