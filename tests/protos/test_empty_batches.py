import numpy as np
import pytest

import boxsieve
from boxsieve_protos.detections import decode_detections, serialize_detections
from boxsieve_protos.v1 import postprocess_pb2 as pb
from tests.frames import random_rows
from tests.processes import allocating_under


def _empty_batch(width):
    return boxsieve.postprocess(np.empty((0, 4, 6), "f4"), "rows", max_detections=width)


def _sent_and_received(width):
    message = pb.Detections.FromString(b"".join(serialize_detections(_empty_batch(width), width)))
    assert decode_detections(message).boxes.shape == (0, width, 4)


@pytest.mark.parametrize(
    "call",
    [
        _sent_and_received,
        lambda width: boxsieve.merge([_empty_batch(width), boxsieve.postprocess(random_rows(), "rows")]),
        lambda width: boxsieve.ops.get_valid_counts(np.empty((0, width, 6), "f4")),
    ],
)
def test_an_empty_batch_takes_no_memory_however_wide(call):
    call(1)
    with allocating_under(2**18):
        call(2**20)
