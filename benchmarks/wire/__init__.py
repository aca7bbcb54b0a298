"""The service over loopback, beside a plain gRPC server and an empty one."""

from collections.abc import Iterator

from benchmarks.targets import Case
from benchmarks.wire import fleet, server_cpu, stream, unary

TITLE = "The wire"


def method() -> str:
    return (
        "Each server is a process of its own on loopback, with the CPU back end. Unary rows give the median "
        "time from an array to its detections, over six frames of one scene in turn. The *plain server* is "
        "threaded grpcio with ordinary protobuf messages, calling the lean code. The *health check* goes to "
        f"the same server. Stream rows give the time per frame with {stream.IN_FLIGHT} in flight. "
        f"A small frame is the {stream.ROW_COUNT} best rows of a real one, sent inline. The *empty handler* "
        "returns a stored reply without parsing the request, so it shows what grpcio costs. The *bare "
        "client* sends stored bytes and parses no reply. Server CPU is a mean over all scenes."
    )


def cases() -> Iterator[Case]:
    yield Case("unary", unary.run)
    yield Case("stream", stream.run)
    yield Case("server-cpu", server_cpu.run)
    yield Case("cameras", fleet.cameras)
    yield Case("sizing", fleet.sizing)
