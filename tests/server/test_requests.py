"""The service as a generated stub sees it."""

import re
from importlib.metadata import version

import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from boxsieve import ops
from boxsieve_protos.detections import decode_detections
from boxsieve_protos.rpc import REQUEST_BYTES_KEY, SERVICE
from boxsieve_protos.v1 import postprocess_pb2 as pb
from tests import reference
from tests.compare import assert_identical
from tests.frames import random_rows
from tests.server.messages import refusal, request, tensor

ROWS = random_rows()


def rows_with(**fields):
    return {"inputs": [tensor(ROWS, **fields)]}


def subset(rows, row_count):
    return {"row_subset": {"rows": np.array(rows, "<i4").tobytes(), "row_count": row_count}}


BAD_REQUESTS = [
    ({"head": None}, "a head or name a model"),
    ({"head": {}}, r"layout must be one of yolov8 \(1\)"),
    ({"head": {"layout": 99}}, "layout must be one of .*got 99"),
    ({"head": {"layout": 6, "class_count": -1}}, "class_count must be"),
    ({"head": {"layout": 6, "scale": 1, "scale_per_input": {"output": 1}}}, "scale_per_input, got both"),
    ({"options": {"method": 77}}, "method must be one of .*got 77"),
    ({"options": {"iou_threshold": float("nan")}}, "iou_threshold must be"),
    ({"options": {"iou_threshold": 0, "iou_threshold_per_class": [0]}}, "got both"),
    ({"options": {"max_detections": -2}}, "max_detections .*-1 means no limit"),
    ({"options": {"classes": {"all": True, "ids": [1]}}}, "ids or all"),
    ({"inputs": []}, "one tensor"),
    ({"inputs": [tensor(ROWS)] * 2}, "more than once"),
    ({"inputs": [{"name": str(n)} for n in range(1000)]}, "at most 32 inputs"),
    (rows_with(data_type=0), "data_type"),
    (rows_with(data=b"123"), r"1440 bytes of data for the shape \[1, 60, 6\] in float32, got 3"),
    (rows_with(shape=[-1, -60, 6]), "negative"),
    (rows_with(shape=[1] * 100), "at most 32 axes"),
    (rows_with(shape=[0, 2**62, 2**62], data=b""), "small enough"),
    (rows_with(shape=[2**40, 0, 6], data=b""), "split the batch"),
    (rows_with(shape=[2**30, 0, 6], data=b""), "--max-result-bytes"),
    (rows_with(shape=[2**30, 0, 6], data=b"") | {"options": {"max_detections": -1}}, "--max-result-bytes"),
    (rows_with(shape=[360]), "shape"),
    ({"image_sizes": [{"height": 0, "width": 5}]}, "image_sizes"),
    ({"row_subset": {"rows": b"123"}}, "int32"),
    (subset(range(59), 100), "row"),
    (subset(range(60), 59), "row"),
    (subset(range(60, 0, -1), 100), "row"),
    (subset(range(-1, 59), 100), "row"),
    ({"image_sizes": [{}] * 70_000}, "70,000 images, .* 65,536 .--max-images"),
    ({"options": {"score_threshold_per_class": [0] * 70_000}}, "bytes of head and options"),
    ({"id": "x" * 257}, "id must have at most 256"),
]


def test_a_plain_request_is_answered(stub):
    response = stub.Postprocess(request(id="seven"))
    assert_identical(decode_detections(response.detections), reference.postprocess(ROWS, "rows"))
    assert response.id == "seven"
    assert response.timing.queue_seconds > 0
    assert response.timing.compute_seconds > 0


@pytest.mark.parametrize(("fields", "message"), BAD_REQUESTS)
def test_a_bad_request_is_an_invalid_argument(stub, fields, message):
    assert re.match(f"INVALID_ARGUMENT: .*{message}", refusal(stub.Postprocess, request(**fields)))


def test_no_bad_frame_ends_a_stream(channel):
    bad = [request(**{"id": "bad"} | fields).SerializeToString() for fields, _ in BAD_REQUESTS]
    bodies = [*bad, b"\xff\xff", b"", request(id="good").SerializeToString()]
    replies = channel.stream_stream(f"/{SERVICE}/PostprocessStream")(iter(bodies))
    *failures, success = map(pb.PostprocessResponse.FromString, replies)
    assert [failure.error.code for failure in failures] == [3] * (len(bodies) - 1)
    assert (failures[0].id, success.id, success.WhichOneof("result")) == ("bad", "good", "detections")


@pytest.mark.parametrize("method", ["Postprocess", "RunOperator", "RegisterRegion"])
def test_a_body_that_is_garbled_or_absent_is_an_invalid_argument(channel, method):
    call = channel.stream_unary(f"/{SERVICE}/{method}")
    assert refusal(call, iter([b"\xff\xff"])).startswith("INVALID_ARGUMENT: the request is not a valid")
    assert refusal(call, iter([])) == "INVALID_ARGUMENT: the call ended without a request"


def test_a_stated_size_is_checked_before_the_body(stub):
    too_large = refusal(stub.Postprocess, request(), metadata=[(REQUEST_BYTES_KEY, str(2**30))])
    assert re.match("RESOURCE_EXHAUSTED: .*--max-message-bytes", too_large)
    assert "a number of bytes" in refusal(stub.Postprocess, request(), metadata=[(REQUEST_BYTES_KEY, "-1")])


def test_an_unknown_model_lists_the_known_ones(stub):
    status = refusal(stub.Postprocess, request(model="é" * 10_000))
    assert re.match("NOT_FOUND: .*its models are yolo, pose, table, face", status)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "__import__"}, "operator must be one of .*argwhere"),
        (
            {"parameters": [{"name": "device", "string_value": "cpu"}]},
            "must be one of condition, got 'device'",
        ),
        ({"parameters": [{"name": "condition"}]}, "condition was given more than once"),
        ({"inputs": []}, "argwhere is missing condition"),
        ({"inputs": [], "parameters": [{"name": "condition", "string_value": "x"}]}, "condition"),
    ],
)
def test_a_bad_operator_call_lists_what_is_valid(stub, fields, message):
    usual = {"name": "argwhere", "inputs": [tensor(ROWS, name="condition")]}
    status = refusal(stub.RunOperator, pb.RunOperatorRequest(**usual | fields))
    assert re.match(f"INVALID_ARGUMENT: .*{message}", status)


def test_server_info(server, client):
    info = client.server_info()
    assert (info.version, info.operators) == (version("boxsieve"), tuple(ops.__all__))
    assert next(iter(info.devices)) == {"cpu": "cpu", "cuda": "cuda:0"}[server.device]
    assert (info.shared_memory, info.max_message_bytes, info.max_result_bytes) == (True, 2**28, 2**26)
    assert (info.models["pose"].head.keypoint_count, info.models["table"].options.max_detections) == (17, 5)


@pytest.mark.parametrize("service", ["", SERVICE, "inference.GRPCInferenceService"])
def test_health(channel, service):
    response = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
    assert response.status == response.SERVING
