"""Triton's system shared memory, through tritonclient's own utilities."""

import secrets
from contextlib import contextmanager

import numpy as np
import tritonclient.grpc as triton
from tritonclient import utils
from tritonclient.utils import shared_memory

from tests.inference.calling import FIELDS, declared, detections


@contextmanager
def segment(size):
    """Yields the key and the handle of a new shared-memory object."""
    key = f"/boxsieve-test-{secrets.token_hex(8)}"
    handle = shared_memory.create_shared_memory_region(key, key, size)
    try:
        yield key, handle
    finally:
        shared_memory.destroy_shared_memory_region(handle)


@contextmanager
def registered(client, size):
    """As `segment`, registered whole under its key."""
    with segment(size) as (key, handle):
        client.register_system_shared_memory(key, key, size)
        try:
            yield key, handle
        finally:
            client.unregister_system_shared_memory(key)


def shared_output(name, region, size, offset=0):
    output = triton.InferRequestedOutput(name)
    output.set_shared_memory(region, size, offset)
    return output


def infer_in_region(client, model, arrays, region, put, get, *, room, start=0, **keywords):
    """Every input and output has `room` bytes of the region, for `put(offset, array)` and `get(offset)`."""
    offsets = {name: start + position * room for position, name in enumerate([*arrays, *FIELDS])}
    inputs = []
    for name, array in arrays.items():
        put(offsets[name], array)
        inputs.append(declared(name, array).set_shared_memory(region, array.nbytes, offsets[name]))
    outputs = [shared_output(name, region, room, offsets[name]) for name in FIELDS]
    result = client.infer(model, inputs, outputs=outputs, **keywords)
    assert result.get_response().raw_output_contents == [b""] * len(FIELDS)

    def read_output(name):
        output = result.get_output(name)
        return np.ndarray(output.shape, utils.triton_to_np_dtype(output.datatype), get(offsets[name])).copy()

    return detections(read_output)


def infer_in_system_memory(client, model, arrays, room=2**16, **keywords):
    with registered(client, room * (len(arrays) + len(FIELDS))) as (key, handle):

        def put(offset, array):
            shared_memory.set_shared_memory_region(handle, [array], offset)

        def get(offset):
            return shared_memory.get_contents_as_numpy(handle, np.uint8, [room], offset)

        return infer_in_region(client, model, arrays, key, put, get, room=room, **keywords)
