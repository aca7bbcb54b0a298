"""A misaligned tensor on a GPU would end the CUDA of whichever process gave it to a kernel."""

import grpc
import numpy as np
import pytest

from boxsieve import InvalidInput
from boxsieve_client import Client
from boxsieve_protos.v1 import postprocess_pb2 as pb
from boxsieve_protos.v1.postprocess_pb2_grpc import PostprocessServiceStub
from tests import reference
from tests.compare import assert_identical
from tests.frames import random_rows
from tests.server.messages import refusal, request, tensor
from tests.servers import shared_server

ROWS = random_rows()


def test_the_server_refuses_a_misaligned_tensor_in_a_cuda_region_and_serves_on():
    import cupy

    from boxsieve.running.cuda.device import export_memory

    memory = cupy.asarray(np.concatenate([ROWS, ROWS]))
    handle, start, index = export_memory(memory)
    with grpc.insecure_channel(shared_server("cuda").address) as channel:
        stub = PostprocessServiceStub(channel)
        call = stub.RegisterRegion(
            pb.RegisterRegionRequest(cuda={"ipc_handle": handle, "device_index": index})
        )
        region_id = next(call).region_id
        aligned, misaligned = (
            request(inputs=[tensor(ROWS, region={"region_id": region_id, "offset_bytes": offset})])
            for offset in (start, start + 1)
        )
        expected = stub.Postprocess(aligned).detections
        assert refusal(stub.Postprocess, misaligned).startswith("INVALID_ARGUMENT")
        assert stub.Postprocess(aligned).detections == expected
        call.cancel()


def test_the_client_refuses_a_misaligned_cuda_array_and_calls_on():
    import cupy

    wide = cupy.zeros((*ROWS.shape[:2], 8), np.float32)
    misaligned = cupy.ndarray(ROWS.shape, np.float32, wide.data + 1, wide.strides)
    with Client(shared_server("cuda").address) as client:
        with pytest.raises(InvalidInput):
            client.postprocess(misaligned, "rows")
        assert_identical(client.postprocess(cupy.asarray(ROWS), "rows"), reference.postprocess(ROWS, "rows"))
