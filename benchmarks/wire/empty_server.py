"""The ceiling: the server's stack, answering every frame with the reply that its argument gives in hex."""

import sys

import grpc
import uvloop

from boxsieve_protos.rpc import SERVICE
from boxsieve_server.allocator import keep_freed_memory
from boxsieve_server.config.settings import load_settings
from boxsieve_server.listening import transport_options


async def _serve(reply: bytes) -> None:
    async def answer_each(_: object, context: grpc.aio.ServicerContext) -> None:
        while await context.read() is not grpc.aio.EOF:
            await context.write(reply)

    async def describe(*_: object) -> bytes:
        return b""

    handlers = {
        "PostprocessStream": grpc.stream_stream_rpc_method_handler(answer_each),
        "GetServerInfo": grpc.unary_unary_rpc_method_handler(describe),
    }
    server = grpc.aio.server(options=transport_options(load_settings([])[0]))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(f"listening on 127.0.0.1:{port}", flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    keep_freed_memory()
    uvloop.run(_serve(bytes.fromhex(sys.argv[1])))
