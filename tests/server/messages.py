"""Requests built by hand, as from another language."""

from queue import SimpleQueue

import grpc
import pytest

from boxsieve_protos.v1 import postprocess_pb2 as pb
from tests.frames import random_rows

ROWS_HEAD = pb.Head(layout=pb.Head.LAYOUT_ROWS)


def tensor(array, **fields):
    usual = {"data_type": pb.DATA_TYPE_FLOAT32, "shape": array.shape}
    return pb.Tensor(**usual | ({} if "region" in fields else {"data": array.tobytes()}) | fields)


def request(**fields):
    usual = {"inputs": [tensor(random_rows())]} | ({} if "model" in fields else {"head": ROWS_HEAD})
    return pb.PostprocessRequest(**usual | fields)


def with_rows(count, **fields):
    return request(inputs=[tensor(random_rows(1, count))], **fields)


def open_stream(stub):
    """A stream that stays open, and the function that sends on it."""
    outbox = SimpleQueue()
    call = stub.PostprocessStream(iter(outbox.get, None))
    call.add_done_callback(lambda _: outbox.put(None))
    return call, outbox.put


def refusal(call, *arguments, **keywords):
    """The status of a call that must fail, as "CODE: details"."""
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **keywords)
    return f"{caught.value.code().name}: {caught.value.details()}"
