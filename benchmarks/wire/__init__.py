"""The service over loopback, beside a plain gRPC server and an empty one."""

from collections.abc import Iterator

from benchmarks.targets import Case
from benchmarks.wire import fleet, stream, unary

TITLE = "The wire"


def method() -> str:
    return (
        "Each server is a process of its own on loopback, with the CPU back end, so "
        "`cuda_ipc` is not measured. Every process has glibc's allocator tuned as boxsieve's server tunes "
        "its own. Unary rows give the p50 of one real frame at a time, from array to detections. The *plain "
        "server* is threaded grpcio with ordinary protobuf messages, calling the lean code. The "
        "*health check* goes to the same server as the frame, by the generated stub. Stream rows "
        f"give the time per frame with {stream.IN_FLIGHT} in flight, so their ratio is one of throughput. A "
        f"small frame is the {stream.ROW_COUNT} best rows of a real one (24 kB), sent inline. The *empty "
        "handler* runs on grpc.aio and uvloop with the server's transport options, and returns a stored "
        "reply without parsing the request. The *bare client* sends stored bytes and parses no reply."
    )


def cases() -> Iterator[Case]:
    yield Case("unary", unary.run)
    yield Case("stream", stream.run)
    yield Case("cameras", fleet.cameras)
    yield Case("sizing", fleet.sizing)
