"""Seeded requests that are each wrong in a known way, and so must each be refused."""

import random
from collections import Counter

import grpc

from boxsieve import Head
from boxsieve_client.connection.channel import Methods, size_metadata
from boxsieve_protos.heads import encode_head
from boxsieve_protos.v1 import postprocess_pb2 as pb
from tests.frames import random_rows

_CLEAN = ("INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION", "RESOURCE_EXHAUSTED")


def _good_request():
    rows = random_rows()
    tensor = pb.Tensor(data_type=pb.DATA_TYPE_FLOAT32, shape=rows.shape, data=rows.tobytes())
    return pb.PostprocessRequest(head=encode_head(Head("rows")), inputs=[tensor])


def _spoiled(draw):
    request = _good_request()
    tensor = request.inputs[0]
    match draw.randrange(12):
        case 0:  # Cut off within the tensor.
            body = request.SerializeToString()
            return body[: body.index(tensor.data) + draw.randrange(len(tensor.data))]
        case 1:  # No field has the wire type 7.
            return b"\x0f" + draw.randbytes(draw.randrange(300))
        case 2:
            tensor.data = tensor.data[: draw.randrange(len(tensor.data))]
        case 3:
            tensor.shape[draw.randrange(3)] = draw.choice([-1, 1]) * 2 ** draw.randrange(7, 63)
        case 4:
            tensor.shape.extend([1] * draw.randrange(1, 100))
        case 5:
            tensor.data_type = draw.randrange(100, 2**31)
        case 6:
            request.head.layout = draw.randrange(100, 2**31)
        case 7:
            request.model = "".join(draw.choices('\n\0\x1b[%{}"é', k=draw.randrange(1, 3000)))
        case 8:
            tensor.region.region_id = draw.randbytes(16).hex()
        case 9:
            request.inputs.extend([tensor] * draw.randrange(1, 40))
        case 10:
            request.image_sizes.add(height=0, width=draw.randrange(2**31))
        case 11:
            request.ClearField(draw.choice(["head", "inputs"]))
    return request.SerializeToString()


def _outcome(call, body):
    try:
        call(body, timeout=30, metadata=size_metadata(body))
    except grpc.RpcError as error:
        return "refused" if error.code().name in _CLEAN and error.details() else error.code().name
    return "answered"


def send_malformed(server, request_count):
    """How many were "refused", with a caller's status and a message, and how many ended in each other way."""
    draw = random.Random(0)
    with grpc.insecure_channel(server.address) as channel:
        call = Methods(channel).unary["Postprocess"]
        outcomes = Counter(_outcome(call, _spoiled(draw)) for _ in range(request_count))
        assert _outcome(call, _good_request().SerializeToString()) == "answered"
    assert "Traceback" not in server.log, server.log
    return outcomes
