"""Calls made with tritonclient, as its users write them."""

import queue
from contextlib import contextmanager

import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient import utils

from boxsieve import Detections
from tests.frames import random_rows

ROWS = random_rows()
# Spelled out here, since these names are promised to clients.
FIELDS = {
    "num_detections": "counts",
    "detection_boxes": "boxes",
    "detection_scores": "scores",
    "detection_classes": "classes",
    "detection_indices": "indices",
    "detection_extras": "extras",
    "detection_keypoints": "keypoints",
    "valid_counts": "valid_counts",
    "invalid_counts": "invalid_counts",
    "truncated": "truncated",
}
PER_IMAGE = ("counts", "valid_counts", "invalid_counts", "truncated")


def declared(name, array):
    return triton.InferInput(name, array.shape, utils.np_to_triton_dtype(array.dtype))


def inputs_of(**arrays):
    return [declared(name, array).set_data_from_numpy(array) for name, array in arrays.items()]


def every_output():
    return [triton.InferRequestedOutput(name) for name in FIELDS]


def detections(read_output):
    fields = {field: read_output(name) for name, field in FIELDS.items()}
    return Detections(**fields | {field: np.squeeze(fields[field], 1) for field in PER_IMAGE})


def infer(client, model, inputs, **keywords):
    return detections(client.infer(model, inputs, outputs=every_output(), **keywords).as_numpy)


@contextmanager
def streaming(client, **keywords):
    """Yields a function that waits for the stream's next result or error."""
    answers = queue.Queue()
    client.start_stream(lambda result, error: answers.put(error or result), **keywords)
    try:
        yield lambda: answers.get(timeout=60)
    finally:
        client.stop_stream()


def refusal(call, *arguments, **keywords):
    """The status of a call that must fail, as "CODE: details"."""
    with pytest.raises(utils.InferenceServerException) as caught:
        call(*arguments, **keywords)
    return f"{caught.value.status().removeprefix('StatusCode.')}: {caught.value.message()}"
