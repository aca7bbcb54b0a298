import numpy as np
import pytest

import boxsieve
from boxsieve import InvalidInput
from boxsieve_client import Client, ServiceError
from boxsieve_protos.v1 import postprocess_pb2 as pb
from tests import real_tensors
from tests.compare import FIELDS, assert_identical, assert_same_outputs
from tests.frames import random_rows, random_yolov8
from tests.library.problems import converted
from tests.servers import MODELS_FILE, running_server, shared_server, wait_until

HOST_TRANSPORTS = ["auto", "inline", "prefilter", "shared_memory"]
ROWS = random_rows(2)
HALF = (random_yolov8(1, 2000) + 0.5).astype(np.float16)  # Every row passes, so it stays large.


def on_device(inputs):
    import cupy

    return converted(inputs, cupy.asarray)


def spy_on(client, method="Postprocess", request_type=pb.PostprocessRequest):
    """The requests that the client goes on to send."""
    sent, methods = [], client._session.methods.unary
    send = methods[method]

    def record(body, **keywords):
        sent.append(request_type.FromString(body))
        return send(body, **keywords)

    methods[method] = record
    return sent


def way_of(request):
    if request.HasField("row_subset"):
        return "prefilter"
    return request.inputs[0].WhichOneof("contents")


@pytest.mark.parametrize("setting", real_tensors.SETTINGS)
@pytest.mark.parametrize("model", real_tensors.MODELS, ids=str)
def test_every_host_transport_gives_the_librarys_bits(address, model, setting):
    arguments, sizes = (model.inputs(), model.head, model.options(setting)), model.image_sizes()
    expected = boxsieve.postprocess(*arguments, image_sizes=sizes)
    for transport in HOST_TRANSPORTS:
        with Client(address, transport=transport) as client:
            assert_identical(client.postprocess(*arguments, image_sizes=sizes), expected)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("transport", HOST_TRANSPORTS)
def test_awkward_frames_travel_every_way(device, transport):
    spoiled = random_yolov8(2)
    spoiled[0, 9, 5] = spoiled[1, 0] = np.nan
    with Client(shared_server(device).address, transport=transport) as client:
        for output in (spoiled, spoiled[:, :, ::-3], spoiled * 0, spoiled[:0], spoiled[:, :, :0]):
            for limit in (300, None):
                found = client.postprocess(output, "yolov8", max_detections=limit)
                assert_identical(found, boxsieve.postprocess(output, "yolov8", max_detections=limit))
        assert_same_outputs(client.ops.argwhere(ROWS > 50), boxsieve.ops.argwhere(ROWS > 50))


@pytest.mark.parametrize(
    ("device", "transport", "way"),
    [
        ("cuda", "cuda_ipc", "region"),
        ("cuda", "auto", "region"),
        ("cuda", "inline", "data"),
        ("cpu", "auto", "data"),
        ("cpu", "prefilter", "prefilter"),
        ("cpu", "shared_memory", "region"),
    ],
)
def test_device_input_is_answered_on_the_device(device, transport, way):
    rows = on_device(ROWS)
    with Client(shared_server(device).address, transport=transport) as client:
        sent = spy_on(client)
        for given, plain in ((rows, ROWS), (rows[:, ::2], ROWS[:, ::2])):
            found = client.postprocess(given, "rows")
            assert_identical(found, boxsieve.postprocess(plain, "rows"))
            assert {type(getattr(found, name)) for name in FIELDS} == {type(rows)}
        outputs = client.ops.get_valid_counts(rows, 40)
    assert [way_of(request) for request in sent] == [way] * 2
    assert_same_outputs(outputs, boxsieve.ops.get_valid_counts(ROWS, 40))
    assert {type(output) for output in outputs} == {type(rows)}


@pytest.mark.parametrize("model", real_tensors.MODELS, ids=str)
def test_real_tensors_by_cuda_ipc(model):
    options, sizes = model.options("deploy"), model.image_sizes()
    with Client(shared_server("cuda").address, transport="cuda_ipc") as client:
        found = client.postprocess(on_device(model.inputs()), model.head, options, image_sizes=sizes)
    assert_identical(found, boxsieve.postprocess(model.inputs(), model.head, options, image_sizes=sizes))


def test_a_device_buffer_may_be_reused_in_a_stream():
    frames = [random_rows(seed=seed) for seed in range(12)]

    def reusing():
        buffer = on_device(frames[0])
        for rows in frames:
            buffer.set(rows)
            yield buffer

    with Client(shared_server("cuda").address, transport="cuda_ipc") as client:
        for found, rows in zip(client.stream(reusing(), "rows"), frames, strict=True):
            assert_identical(found, boxsieve.postprocess(rows, "rows"))


def test_cuda_ipc_refuses_what_it_cannot_do(address):
    with Client(address, transport="cuda_ipc") as client:
        with pytest.raises(InvalidInput, match="needs input on a GPU"):
            client.postprocess(ROWS, "rows")
        with pytest.raises(ServiceError, match="computes on cpu"):
            client.postprocess(on_device(ROWS), "rows")


def test_a_misaligned_cuda_array_is_refused_and_the_client_calls_on():
    import cupy

    wide = cupy.zeros((*ROWS.shape[:2], 8), np.float32)
    with Client(shared_server("cuda").address) as client:
        with pytest.raises(InvalidInput):
            client.postprocess(cupy.ndarray(ROWS.shape, np.float32, wide.data + 1, wide.strides), "rows")
        assert_identical(client.postprocess(on_device(ROWS), "rows"), boxsieve.postprocess(ROWS, "rows"))


def test_auto_chooses_by_the_tensor(client):
    sent, operations = spy_on(client), spy_on(client, "RunOperator", pb.RunOperatorRequest)
    client.postprocess(ROWS, "rows")
    client.postprocess(random_yolov8(1, 8400), "yolov8")
    client.postprocess(random_yolov8(1, 8400), model="yolo")
    client.ops.argwhere(np.zeros(2**16, "f4"))
    assert [way_of(request) for request in sent] == ["data", "prefilter", "prefilter"]
    assert operations[0].inputs[0].HasField("region")


def test_a_slot_is_reused_and_leaves_no_file(address):
    with Client(address, transport="shared_memory") as client:
        sent = spy_on(client)
        for count in (60, 61, 62):
            client.postprocess(random_rows(1, count), "rows")
        assert len({request.inputs[0].region.region_id for request in sent}) == 1
        with open("/proc/self/maps") as maps:
            mapped = [line for line in maps if "/memfd:boxsieve-" in line]
        with open(f"/proc/{shared_server().process.pid}/maps") as maps:
            assert "/memfd:boxsieve-" in maps.read()
    assert mapped
    assert all(line.endswith("(deleted)\n") for line in mapped)


def test_auto_sends_a_frame_again_if_it_reached_another_replica(address):
    other = Client(shared_server("cuda").address)
    with other, Client(address) as client:
        client._session.methods.unary["Postprocess"] = other._session.methods.unary["Postprocess"]
        sent = spy_on(client)
        for _ in range(2):
            assert_identical(client.postprocess(HALF, model="yolo"), boxsieve.postprocess(HALF, "yolov8"))
    assert [request.inputs[0].WhichOneof("contents") for request in sent] == ["region", "data", "data"]


def test_memory_is_registered_again_after_a_restart():
    def refusal(client):
        try:
            assert_identical(client.postprocess(ROWS, "rows"), boxsieve.postprocess(ROWS, "rows"))
        except ServiceError as error:
            return str(error)
        return None

    with running_server("--config", MODELS_FILE) as off, Client(off.address) as auto:
        client = Client(off.address, transport="shared_memory")
        assert "start the server with --shared-memory" in refusal(client)
        assert_identical(auto.postprocess(HALF, model="yolo"), boxsieve.postprocess(HALF, "yolov8"))
    with client:
        for _ in range(2):
            with running_server("--shared-memory", port=off.port) as server:
                wait_until(lambda: refusal(client) is None)
                assert server.stop() == 0
