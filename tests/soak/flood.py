"""Many clients that each send one large request at the same moment."""

import signal
from collections import Counter
from contextlib import ExitStack

import grpc
import numpy as np

import boxsieve
from boxsieve_client.calls.query import make_query
from boxsieve_client.connection.channel import CHANNEL_OPTIONS, Methods, size_metadata
from boxsieve_client.transports.requests import POSTPROCESS
from boxsieve_protos.tensors import serialize_with
from tests.compare import assert_identical
from tests.frames import random_yolov8
from tests.soak.processes import memory_bytes, reset_peak_memory


def flood(server, client_count, request_bytes, states_size=True):
    """The count of each status, and how far the server's peak memory rose. Each answer is verified."""
    frame = random_yolov8(1, 8400)
    batch = np.repeat(frame, -(-request_bytes // frame.nbytes), axis=0)
    expected = boxsieve.postprocess(batch, "yolov8")
    # One body for all, since gRPC's own copy for each call is memory enough.
    header = make_query("yolov8", None, None, {}).serialized
    body = serialize_with(header, POSTPROCESS.request_type.INPUTS_FIELD_NUMBER, [("output", batch)])
    reset_peak_memory(server.process.pid)
    before, statuses = memory_bytes(server.process.pid), Counter()
    with ExitStack() as stack:
        channels = [
            stack.enter_context(grpc.insecure_channel(server.address, CHANNEL_OPTIONS))
            for _ in range(client_count)
        ]
        methods = [Methods(channel).unary["Postprocess"] for channel in channels]
        server.process.send_signal(signal.SIGSTOP)  # So that all the calls are waiting before any is served.
        try:
            metadata = size_metadata(body) if states_size else ()
            calls = [method.future(body, timeout=200, metadata=metadata) for method in methods]
        finally:
            server.process.send_signal(signal.SIGCONT)
        for call in calls:
            statuses[call.code().name] += 1
            if call.code() is grpc.StatusCode.OK:
                assert_identical(POSTPROCESS.read_reply(call.result()).unwrap(), expected)
    return statuses, memory_bytes(server.process.pid, "VmHWM") - before
