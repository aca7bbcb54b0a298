"""Triton's shared-memory extensions, and what a careless client can do to them."""

import base64
import os
import re

import numpy as np
import pytest
import tritonclient.grpc as triton

from boxsieve import Head
from boxsieve_protos.v1 import postprocess_pb2 as pb
from boxsieve_protos.v1.postprocess_pb2_grpc import PostprocessServiceStub
from tests import reference
from tests.compare import assert_identical
from tests.frames import random_yolov8
from tests.inference.calling import ROWS, declared, infer, inputs_of, refusal
from tests.inference.sharing import infer_in_region, infer_in_system_memory, shared_output
from tests.servers import shared_server

LEAD, SIZE = 64, 2048
POSE = Head("yolov8", class_count=1, keypoint_count=17, normalized=True, input_size=(320, 320))
POSE_ARRAYS = {"output": random_yolov8(2, 40)[:, :56] / np.float32([[100]] * 4 + [[1]] * 52)}
POSE_ARRAYS["image_sizes"] = np.int64([[480, 640], [1080, 810]])


def assert_pose(found):
    expected = reference.postprocess(POSE_ARRAYS["output"], POSE, image_sizes=POSE_ARRAYS["image_sizes"])
    assert expected.counts.all()
    assert_identical(found, expected)


@pytest.fixture
def region(client, shared_path):
    """The name of a region that starts with ROWS, and has other bytes of its object on either side."""
    shared_path.write_bytes(b"\xff" * LEAD + ROWS.tobytes().ljust(SIZE, b"\xff") + b"\xff" * LEAD)
    client.register_system_shared_memory(shared_path.name, f"/{shared_path.name}", SIZE, LEAD)
    yield shared_path.name
    client.unregister_system_shared_memory(shared_path.name)


def rows_in(region, size=ROWS.nbytes, offset=0):
    return [declared("output", ROWS).set_shared_memory(region, size, offset)]


def test_inputs_image_sizes_and_outputs_in_system_memory(client):
    assert_pose(infer_in_system_memory(client, "pose", POSE_ARRAYS, 2**17))


def test_shared_and_carried_tensors_mix(client, shared_path, region):
    expected = infer(client, "table", inputs_of(output=ROWS))
    before = shared_path.read_bytes()
    outputs = [
        shared_output("detection_scores", region, 20, SIZE - 20),
        triton.InferRequestedOutput("truncated"),
    ]
    result = client.infer("table", rows_in(region), outputs=outputs)
    assert result.as_numpy("truncated").tolist() == [expected.truncated.tolist()]
    assert shared_path.read_bytes() == before[: LEAD + SIZE - 20] + expected.scores.tobytes() + before[-LEAD:]


def test_status_and_unregistering(client, shared_path, region):
    status = client.get_system_shared_memory_status().regions[region]
    assert (status.name, status.key, status.offset, status.byte_size) == (region, f"/{region}", LEAD, SIZE)
    assert list(client.get_system_shared_memory_status(region).regions) == [region]
    assert not client.get_cuda_shared_memory_status().regions
    assert "already registered" in refusal(client.register_system_shared_memory, region, shared_path.name, 4)
    client.unregister_cuda_shared_memory()
    client.infer("table", rows_in(region))
    client.unregister_system_shared_memory(region)
    for status in (
        refusal(client.infer, "table", rows_in(region)),
        refusal(client.get_system_shared_memory_status, region),
    ):
        assert re.match("FAILED_PRECONDITION: .*holds no region", status)


def test_the_native_services_regions_are_out_of_reach(client, channel, shared_path, region):
    stub = PostprocessServiceStub(channel)
    call = stub.RegisterRegion(pb.RegisterRegionRequest(shared_memory_name=shared_path.name))
    region_id = next(call).region_id
    assert "holds no region" in refusal(client.infer, "table", rows_in(region_id))
    client.unregister_system_shared_memory()
    assert not client.get_system_shared_memory_status().regions
    place = {"region_id": region_id, "offset_bytes": LEAD}
    tensor = pb.Tensor(data_type=pb.DATA_TYPE_FLOAT32, shape=ROWS.shape, region=place)
    assert stub.Postprocess(pb.PostprocessRequest(model="table", inputs=[tensor])).detections.counts == [5]
    call.cancel()


@pytest.mark.parametrize(
    ("size", "offset", "message"),
    [
        (ROWS.nbytes, SIZE - ROWS.nbytes + 4, "within its region of 2048 bytes"),
        (ROWS.nbytes, 2**63 - 4, "within its region"),
        (ROWS.nbytes, -4, "shared_memory_offset .* must be an integer from 0"),
        (ROWS.nbytes, 2, "multiple of 4"),
        (4, SIZE - 4, "shared_memory_byte_size of 1440"),
    ],
)
def test_an_input_must_lie_within_its_region(client, region, size, offset, message):
    status = refusal(client.infer, "table", rows_in(region, size, offset))
    assert re.match(f"INVALID_ARGUMENT: .*{message}", status)


@pytest.mark.parametrize(
    ("size", "offset", "message"),
    [(20, SIZE - 19, "within its region"), (20, -4, "from 0"), (19, 0, "detection_scores needs 20 bytes")],
)
def test_nothing_is_written_unless_every_output_fits(client, shared_path, region, size, offset, message):
    before = shared_path.read_bytes()
    outputs = [
        shared_output("num_detections", region, 4),
        shared_output("detection_scores", region, size, offset),
    ]
    status = refusal(client.infer, "table", inputs_of(output=ROWS), outputs=outputs)
    assert re.match(f"INVALID_ARGUMENT: .*{message}", status)
    assert shared_path.read_bytes() == before


@pytest.mark.parametrize(("size", "offset"), [(101, 0), (1, 100), (2, 2**64 - 1)])
def test_a_region_must_lie_within_its_object(client, shared_path, size, offset):
    shared_path.write_bytes(bytes(100))
    status = refusal(client.register_system_shared_memory, shared_path.name, shared_path.name, size, offset)
    assert re.match("INVALID_ARGUMENT: .*within its memory of 100 bytes", status)


def test_a_truncated_region_fails_its_requests_alone(client, shared_path, region):
    os.truncate(shared_path, 10)
    outputs = [shared_output("num_detections", region, 4)]
    for status in (
        refusal(client.infer, "table", rows_in(region)),
        refusal(client.infer, "table", inputs_of(output=ROWS), outputs=outputs),
    ):
        assert re.match("FAILED_PRECONDITION: .*shrunk", status)
    assert shared_path.stat().st_size == 10
    assert infer(client, "table", inputs_of(output=ROWS)).counts == [5]


def test_a_sparse_region_does_not_lift_the_size_limits(client, shared_path):
    shared_path.touch()
    os.truncate(shared_path, 2**36)
    client.register_system_shared_memory(shared_path.name, shared_path.name, 2**36)
    vast = triton.InferInput("output", [1, 2**27, 6], "FP32").set_shared_memory(shared_path.name, 2**27 * 24)
    sizes = triton.InferInput("image_sizes", [2**30, 2], "INT32").set_shared_memory(shared_path.name, 2**33)
    statuses = [refusal(client.infer, "table", inputs) for inputs in ([vast], [*inputs_of(a=ROWS), sizes])]
    client.unregister_system_shared_memory(shared_path.name)
    assert re.match("RESOURCE_EXHAUSTED: .*--max-message-bytes", statuses[0])
    assert "images" in statuses[1]


def test_nothing_outside_shared_memory_can_be_named(client, shared_path, tmp_path):
    outside = tmp_path / "outside"
    outside.write_bytes(bytes(4))
    for key in (str(outside), f"../..{outside}", "", "a\0b"):
        assert refusal(client.register_system_shared_memory, "r", key, 4).startswith("INVALID_ARGUMENT"), key
    shared_path.symlink_to(outside)
    for key in (shared_path.name, ".."):
        assert "cannot open" in refusal(client.register_system_shared_memory, "r", key, 4)
    shared_path.unlink()
    os.mkfifo(shared_path)
    assert refusal(client.register_system_shared_memory, "r", shared_path.name, 0).startswith(
        "INVALID_ARGUMENT"
    )


def test_cuda_memory(client):
    import cupy

    from boxsieve.running.cuda.device import copy_to_device, current_stream, export_memory

    room = 2**17
    memory = cupy.asarray(np.zeros(12 * room, np.uint8))
    raw_handle, start, index = export_memory(memory)
    handle, size = base64.b64encode(raw_handle), start + memory.nbytes

    def put(offset, array):
        source = np.ascontiguousarray(array)
        copy_to_device(memory.data.ptr + offset - start, source.ctypes.data, source.nbytes, current_stream())
        current_stream().synchronize()

    def get(offset):
        return memory.get()[offset - start :]

    assert "computes on cpu" in refusal(client.register_cuda_shared_memory, "gpu", handle, index, size)
    with triton.InferenceServerClient(shared_server("cuda").address) as on_gpu:
        register = on_gpu.register_cuda_shared_memory
        assert "cuda_shared_memory" in on_gpu.get_server_metadata().extensions
        assert "64 bytes, got 3" in refusal(register, "gpu", base64.b64encode(b"abc"), index, size)
        assert "device_id must be" in refusal(register, "gpu", handle, -1, size)
        assert "within its memory" in refusal(register, "gpu", handle, index, 2**40)
        register("gpu", handle, index, size)
        assert on_gpu.get_cuda_shared_memory_status().regions["gpu"].byte_size == size
        assert "within its region" in refusal(on_gpu.infer, "table", rows_in("gpu", offset=size - 4))
        assert_pose(infer_in_region(on_gpu, "pose", POSE_ARRAYS, "gpu", put, get, room=room, start=start))
        on_gpu.unregister_cuda_shared_memory()
        assert "holds no region" in refusal(on_gpu.infer, "table", rows_in("gpu"))
