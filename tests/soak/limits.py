"""Callers that send or ask for too much, or too slowly. Each kind runs at full size, or scaled down."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import grpc
import numpy as np

from boxsieve_client.connection.channel import CHANNEL_OPTIONS
from boxsieve_protos.inference import messages_pb2 as inference
from boxsieve_protos.rpc import OPEN_INFERENCE_SERVICE, REQUEST_BYTES_KEY, SERVICE
from boxsieve_protos.tensors import field_prefix
from boxsieve_protos.v1 import postprocess_pb2 as pb
from tests.server.messages import request, tensor
from tests.server.slow_link import slow_link
from tests.servers import running_server
from tests.soak.processes import MIB, memory_bytes, reset_peak_memory

TOKEN = "a-token-for-this-soak"
POSTPROCESS, STREAM = f"/{SERVICE}/Postprocess", f"/{SERVICE}/PostprocessStream"
OPERATOR, MERGE = f"/{SERVICE}/RunOperator", f"/{SERVICE}/Merge"
INFER = f"/{OPEN_INFERENCE_SERVICE}/ModelInfer"
HEALTH = "/grpc.health.v1.Health"
REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"


class Callers(NamedTuple):
    """`count` calls at once, each on a connection of its own.

    Attributes:
        outcomes: What each may end with: a status, or words of its refusal.
        seconds: When the callers give up, which is the outcome DEADLINE_EXCEEDED.
        link: The arguments of a `slow_link`.
    """

    path: str
    bodies: list
    count: int
    outcomes: tuple
    stated_size: int | None = None
    seconds: float = 100
    link: dict | None = None
    compression: grpc.Compression | None = None


def _empty_frame(size):
    rows = np.zeros((1, size // 340, 85), "f4")
    return request(inputs=[tensor(rows)], head={"layout": "LAYOUT_YOLOV5"}).SerializeToString()


def _infer(model, parameters=None, **arrays):
    message = inference.ModelInferRequest(model_name=model, parameters=parameters)
    for name, array in arrays.items():
        message.inputs.add(name=name, datatype="FP32" if array.dtype == "f4" else "INT32", shape=array.shape)
        message.raw_input_contents.append(array.tobytes())
    return message.SerializeToString()


def _masks(image_sizes, mask_count):
    """Each mask covers its whole photo."""
    batch = len(image_sizes)
    output = np.tile(np.float32([0, 0, 8, 8, 0.9, 0, 1]), (batch, mask_count, 1))
    return _infer(
        "masks", output=output, protos=np.ones((batch, 1, 2, 2), "f4"), image_sizes=np.int32(image_sizes)
    )


def slow_readers(scale):
    condition = tensor(np.ones((2500 // scale, 4000), "u1"), name="condition", data_type=pb.DATA_TYPE_UINT8)
    body = pb.RunOperatorRequest(name="argwhere", inputs=[condition]).SerializeToString()
    return Callers(OPERATOR, [body], 12, ("DEADLINE_EXCEEDED",), len(body), 1 + 10 / scale, {"down": 1e5})


def slow_readers_of_padding(scale):
    boxes, scores = np.float32([[[[0, 0, 1, 1]]]]), np.ones((1, 1, 1), "f4")
    limits = {"max_output_size_per_class": 1, "max_total_size": 10**7 // scale}
    message = pb.RunOperatorRequest(
        name="combined_nms",
        inputs=[tensor(boxes, name="boxes"), tensor(scores, name="scores")],
        parameters=[{"name": name, "int_value": value} for name, value in limits.items()],
    )
    body, outcomes = message.SerializeToString(), ("DEADLINE_EXCEEDED", "padded to at most")
    return Callers(OPERATOR, [body], 12, outcomes, None, 1 + 10 / scale, {"down": 1e5})


def health_checks(scale):
    return Callers(f"{HEALTH}/Check", [bytes(200 * MIB // scale)], 12, ("more than 1,024 bytes",))


def health_watches(scale):
    return health_checks(scale)._replace(path=f"{HEALTH}/Watch")


def reflection(scale):
    return health_checks(scale)._replace(path=REFLECTION, outcomes=("more than 65,536 bytes",))


def padded_masks(scale):
    sizes = [(16_000 // scale, 16_000), *[(8, 8)] * 63]
    return Callers(INFER, [_masks(sizes, 1)], 1, ("--max-result-bytes",))


def padded_names(scale):
    parameters = {"max_detections": {"int64_param": 9 * 10**6 // scale}}
    body = _infer("named", parameters, output=np.float32([[[0, 0, 8, 8, 0.9, 0]]]))
    return Callers(INFER, [body], 1, ("--max-result-bytes", "padded to at most"))


def most_padded_names(scale):
    parameters = {"max_detections": {"int64_param": 2**20 // scale}}
    body = _infer("named", parameters, output=np.tile(np.float32([0, 0, 8, 8, 0.9, 0]), (2, 1, 1)))
    return Callers(INFER, [body], 4, ("OK",))


def slow_senders(scale):
    body = _empty_frame(172 * MIB // scale)
    return Callers(POSTPROCESS, [body], 8, ("OK", "DEADLINE_EXCEEDED"), len(body), 20 / scale, {"up": 12e6})


def thin_masks(scale):
    return Callers(INFER, [_masks([(1, 2**24)], 18)], 4, ("65536", "65,536"))


def many_parts(scale):
    one_box = {"boxes": np.float32([0, 0, 1, 1]).tobytes(), "scores": bytes(4), "classes": bytes(4)}
    message = pb.MergeRequest(parts=[{"counts": [1], **one_box}] * (10_000 // scale))
    return Callers(MERGE, [message.SerializeToString()], 3, ("OK",))


def too_many_parts(scale):
    return Callers(
        MERGE, [pb.MergeRequest(parts=[{"counts": [0]}] * 20_000).SerializeToString()], 3, ("parts",)
    )


def many_photos(scale):
    count = 2**16 // scale
    message = request(
        inputs=[tensor(np.zeros((count, 1, 6), "f4"))],
        head={"layout": "LAYOUT_ROWS", "input_size": {"height": 8, "width": 8}},
        options={"max_detections": 1},
        image_sizes=[{"height": 9 + number % 256, "width": 9 + number // 256} for number in range(count)],
    )
    return Callers(POSTPROCESS, [message.SerializeToString()], 4, ("OK",))


def many_middling_batches(scale):
    return many_photos(4 * scale)._replace(count=24)


def false_sizes(scale):
    return Callers(POSTPROCESS, [_empty_frame(56 * 10**6 // scale)], 48, ("more than 100 bytes",), 100)


def false_first_frames(scale):
    return false_sizes(scale)._replace(path=STREAM)


def unstated_sizes(scale):
    return Callers(POSTPROCESS, [_empty_frame(56 * 10**6 // scale)], 48, ("OK", "--max-in-flight-bytes"))


def plain_batches(scale):
    return Callers(POSTPROCESS, [_empty_frame(90 * 10**6 // scale)], 4, ("OK",))


def largest_bodies(scale):
    body = _empty_frame(255 * MIB // scale)
    return Callers(POSTPROCESS, [body], 6, ("OK",), len(body))


def typed_contents(scale):
    row_count = 4 * 10**6 // scale
    values = bytes(24 * row_count)
    message = inference.ModelInferRequest(model_name="named")
    contents = message.inputs.add(name="output", datatype="FP32", shape=[1, row_count, 6]).contents
    contents.ParseFromString(bytes(field_prefix(contents.FP32_CONTENTS_FIELD_NUMBER, len(values))) + values)
    return Callers(INFER, [message.SerializeToString()], 3, ("OK",), message.ByteSize())


def compressed_bodies(scale):
    return health_checks(scale)._replace(
        count=2, compression=grpc.Compression.Gzip, outcomes=("is disabled",)
    )


def growing_frames(scale):
    bodies = [_empty_frame(1000), _empty_frame(56 * 10**6 // scale)]
    return Callers(STREAM, bodies, 48, ("OK", "--max-in-flight-bytes"), len(bodies[0]))


# Each kind, and the server's --max-in-flight-bytes for it.
KINDS = {
    **dict.fromkeys([slow_readers, slow_readers_of_padding, slow_senders], 2048 * MIB),
    **dict.fromkeys([health_checks, health_watches, reflection, compressed_bodies], 2048 * MIB),
    **dict.fromkeys([padded_masks, padded_names, most_padded_names], 2048 * MIB),
    **dict.fromkeys([thin_masks, many_parts, too_many_parts, many_photos], 2048 * MIB),
    **dict.fromkeys([plain_batches, largest_bodies, typed_contents, many_middling_batches], 2048 * MIB),
    **dict.fromkeys([false_sizes, false_first_frames, unstated_sizes, growing_frames], 512 * MIB),
}


@contextmanager
def limited_server(*flags):
    config = Path(__file__).with_suffix(".toml")
    with running_server("--config", config, *flags, env={"BOXSIEVE_TOKEN": TOKEN}) as server:
        yield server


def run(server, callers):
    """The count of each outcome, the seconds that all took, and how far the workers' peak memory rose."""
    metadata = [] if callers.path.startswith(HEALTH) else [("authorization", f"Bearer {TOKEN}")]
    if callers.stated_size is not None:
        metadata.append((REQUEST_BYTES_KEY, str(callers.stated_size)))
    workers = server.worker_ids() or [server.process.pid]
    for worker in workers:
        reset_peak_memory(worker)
    before, began = sum(map(memory_bytes, workers)), time.monotonic()
    with ExitStack() as stack:

        def start():
            address = (
                stack.enter_context(slow_link(server.port, **callers.link))
                if callers.link
                else server.address
            )
            channel = stack.enter_context(
                grpc.insecure_channel(address, CHANNEL_OPTIONS, callers.compression)
            )
            return channel.stream_stream(callers.path)(iter(callers.bodies), callers.seconds, metadata)

        calls = [start() for _ in range(callers.count)]
        with ThreadPoolExecutor(callers.count) as pool:
            outcomes = Counter(pool.map(lambda call: _outcome(call, callers.outcomes), calls))
    rise = sum(memory_bytes(worker, "VmHWM") for worker in workers) - before
    return outcomes, time.monotonic() - began, rise


def _outcome(call, expected):
    with suppress(grpc.RpcError):
        list(call)
    status = f"{call.code().name}: {call.details()}"
    return next((words for words in expected if words in status), status)
