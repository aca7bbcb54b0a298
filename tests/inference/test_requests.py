"""ModelInfer and ModelStreamInfer: contents, parameters and refusals."""

import random
import re
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
import tritonclient.grpc as triton

from boxsieve import Options
from boxsieve_server.rpc.open_inference.tensors import from_typed
from tests import reference
from tests.compare import assert_identical, assert_same_bits
from tests.frames import random_rows
from tests.inference.calling import (
    FIELDS,
    ROWS,
    detections,
    every_output,
    infer,
    inputs_of,
    refusal,
    streaming,
)
from tests.server.messages import refusal as rpc_refusal

Request = triton.service_pb2.ModelInferRequest
TABLE = Options(score_threshold=0.6, iou_threshold=0.3, max_detections=5, classes=[0, 1], method="none")


@pytest.fixture(scope="module")
def stub(channel):
    """The protocol's generated stub, as a client in any language would have."""
    return triton.service_pb2_grpc.GRPCInferenceServiceStub(channel)


def expected(rows=ROWS, **fields):
    return reference.postprocess(rows, "rows", replace(TABLE, **fields))


def typed(values=ROWS, **fields):
    usual = {"name": "output", "datatype": "FP32", "shape": values.shape}
    return usual | {"contents": {"fp32_contents": values.ravel()}} | fields


def sizes(*shape):
    return {"name": "image_sizes", "datatype": "INT32", "shape": shape, "contents": {"int_contents": [9, 9]}}


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.float64])
def test_raw_contents(client, dtype):
    rows = random_rows(3).astype(dtype)
    assert_identical(infer(client, "table", inputs_of(any_name=rows)), expected(rows))


@pytest.mark.parametrize(("datatype", "field"), [("FP32", "fp32_contents"), ("FP64", "fp64_contents")])
def test_typed_contents(stub, datatype, field):
    tensor = typed(datatype=datatype, contents={field: ROWS.ravel()})
    request = Request(
        model_name="table", id="7", inputs=[tensor], outputs=[{"name": name} for name in FIELDS]
    )
    response = stub.ModelInfer(request)
    assert (response.model_name, response.model_version, response.id) == ("table", "1", "7")
    assert_identical(detections(triton.InferResult(response).as_numpy), expected())


@pytest.mark.parametrize(
    ("datatype", "field", "values"),
    [
        ("INT8", "int_contents", np.int8([-128, 127])),
        ("UINT8", "uint_contents", np.uint8([0, 255])),
        ("INT64", "int64_contents", np.int64([-1, 2**62])),
        ("FP32", "fp32_contents", np.float32([-0.0, np.inf])),
        ("FP32", "fp32_contents", np.float32([])),
    ],
)
def test_typed_values_are_exact_whatever_fields_follow_them(datatype, field, values):
    tensor = Request.InferInputTensor(**typed(values, datatype=datatype, contents={field: values.tolist()}))
    tensor.contents.MergeFromString(b"\x78\x01")  # Field 15, which the protocol does not have.
    assert_same_bits(from_typed(tensor), values)


def test_no_images_give_no_detections(client):
    assert infer(client, "table", inputs_of(output=ROWS[:0])).boxes.shape == (0, 5, 4)


def test_only_the_outputs_asked_for_come_back_in_their_order(client):
    names = ["detection_scores", "num_detections"]
    result = client.infer("table", inputs_of(output=ROWS), outputs=[*map(triton.InferRequestedOutput, names)])
    assert [output.name for output in result.get_response().outputs] == names


@pytest.mark.parametrize(
    ("parameters", "fields"),
    [
        ({"score_threshold": 0.9}, {"score_threshold": 0.9}),
        ({"score_threshold": "0.9", "max_detections": "2"}, {"score_threshold": 0.9, "max_detections": 2}),
        ({"score_threshold": "0.95, 0.1"}, {"score_threshold": [0.95, 0.1]}),
        ({"score_threshold": 0, "max_detections": -1}, {"score_threshold": 0, "max_detections": None}),
        ({"max_detections": "unlimited", "classes": "all"}, {"max_detections": None, "classes": None}),
        ({"classes": 3}, {"classes": [3]}),
        ({"classes": "3"}, {"classes": [3]}),
        ({"classes": "[2, 3]", "max_per_class": 1}, {"classes": [2, 3], "max_per_class": 1}),
        ({"classes": "[]"}, {"classes": []}),
        (
            {
                "method": "greedy",
                "overlap": "ios",
                "iou_threshold": 0.0,
                "class_agnostic": "True",
                "classes": "all",
            },
            {
                "method": "greedy",
                "overlap": "ios",
                "iou_threshold": 0,
                "class_agnostic": True,
                "classes": None,
            },
        ),
    ],
    ids=str,
)
def test_parameters_override_the_models_options(client, parameters, fields):
    found = infer(client, "table", inputs_of(output=ROWS), parameters=parameters)
    assert_identical(found, expected(**fields))
    assert found.indices.tolist() != expected().indices.tolist()


def test_tritons_own_parameters_are_ignored(client):
    found = infer(client, "table", inputs_of(output=ROWS), priority=1, timeout=10, sequence_id=3)
    assert_identical(found, expected())


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"score_treshold": 0.5}, "did you mean score_threshold"),
        ({"score_threshold": "high"}, "score_threshold must be a value or a list"),
        ({"score_threshold": ""}, "score_threshold must be a value or a list"),
        ({"score_threshold": True}, "score_threshold must be a number"),
        ({"score_threshold": float("nan")}, "score_threshold must be a number"),
        ({"max_detections": -2}, '-1 or "unlimited" means no limit'),
        ({"max_detections": 2**30}, "padded to at most"),
        ({"classes": "[" * 5000}, "classes must be a value or a list"),
        ({"classes": "1," * 2**16}, "classes must have at most 65536 characters"),
        ({"classes": "{}"}, r"classes\[0\] must be an integer"),
        ({"method": 1}, "method must be one of"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_parameter_is_named(client, parameters, message):
    status = refusal(client.infer, "table", inputs_of(output=ROWS), parameters=parameters)
    assert re.match(f"INVALID_ARGUMENT: .*{message}", status)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"inputs": []}, "must be one tensor"),
        ({"inputs": [typed()] * 2}, "'output' was given more than once"),
        ({"inputs": [typed()] * 27}, "at most 26 inputs"),
        ({"inputs": [typed(datatype="BYTES")]}, "datatype of the tensor 'output' must be one of FP32"),
        ({"inputs": [typed(datatype="FP16")]}, "must be in raw_input_contents"),
        ({"inputs": [typed(datatype="FP64")]}, "360 values in fp64_contents .* got 360 in fp32_contents"),
        ({"inputs": [typed(shape=[1, 2**40, 6])]}, "values in fp32_contents"),
        ({"inputs": [typed(shape=[-1, 60, 6])]}, "free of negative sizes"),
        ({"inputs": [typed(shape=[1], datatype="INT8", contents={"int_contents": [128]})]}, "range of INT8"),
        ({"inputs": [typed(contents=None)], "raw_input_contents": [b"abcd"]}, "1440 bytes of data"),
        ({"inputs": [typed(contents=None)], "raw_input_contents": [b""] * 2}, "an entry for each of the 1"),
        ({"raw_input_contents": [ROWS.tobytes()]}, "must not have contents beside raw"),
        ({"inputs": [typed(), sizes(2)]}, r"shape of image_sizes must be \[B, 2\]"),
        ({"inputs": [typed(), sizes(1, 2)]}, "image_sizes was given, .* needs input_size"),
        ({"outputs": [{"name": "detection_box"}]}, "did you mean detection_boxes"),
        ({"outputs": [{"name": "truncated"}] * 2}, "asked for more than once"),
        ({"outputs": [{"name": "truncated", "parameters": {"classification": {}}}]}, "got 'classification'"),
        ({"parameters": {"sigma": {}}}, "sigma has no value"),
        ({"id": "x" * 257}, "id must have at most 256"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_explained(stub, fields, message):
    request = Request(**{"model_name": "table", "inputs": [typed()]} | fields)
    assert re.match(f"INVALID_ARGUMENT: .*{message}", rpc_refusal(stub.ModelInfer, request))


def test_a_stream_answers_in_order_and_outlives_a_bad_request(client):
    frames = [random_rows(row_count=2000 if seed == 0 else 20, seed=seed) for seed in range(20)]
    with streaming(client) as next_answer:
        for number, frame in enumerate(frames):
            client.async_stream_infer(
                "nameless" if number == 3 else "table",
                inputs_of(output=frame),
                outputs=every_output(),
                request_id=str(number),
                enable_empty_final_response=True,
            )
        answers = [next_answer() for _ in frames]
    assert answers.pop(3).message().startswith("NOT_FOUND: the server has no model 'nameless'")
    for number, answer in zip([0, 1, 2, *range(4, 20)], answers, strict=True):
        assert answer.get_response().id == str(number)
        assert answer.get_response().parameters["triton_final_response"].bool_param
        assert_identical(detections(answer.as_numpy), expected(frames[number]))


def test_a_streams_error_has_its_requests_id(stub):
    [answer] = stub.ModelStreamInfer(iter([Request(model_name="table", id="late")]))
    assert answer.error_message.startswith("INVALID_ARGUMENT")
    assert answer.infer_response.id == "late"


def test_damaged_requests_are_answered_without_a_fault(channel):
    whole = Request(
        model_name="table",
        inputs=[typed(ROWS[:, :2]), typed(name="image_sizes", datatype="UINT8", shape=[0, 2], contents=None)],
        outputs=[{"name": "detection_boxes"}],
        parameters={"classes": {"string_param": "[0, 1]"}, "max_detections": {"int64_param": 3}},
    )
    originals = [whole.SerializeToString(deterministic=True)]
    del whole.inputs[1]
    originals.append(whole.SerializeToString(deterministic=True))
    chance = random.Random(0)

    def damaged():
        body = bytearray(chance.choice(originals))
        body[chance.randrange(len(body))] = chance.randrange(256)
        return bytes(body)

    call = channel.stream_stream(
        "/inference.GRPCInferenceService/ModelStreamInfer",
        response_deserializer=triton.service_pb2.ModelStreamInferResponse.FromString,
    )
    codes = [answer.error_message.partition(":")[0] for answer in call(damaged() for _ in range(1000))]
    assert len(codes) == 1000
    assert set(codes) == {"", "INVALID_ARGUMENT", "NOT_FOUND"}
