"""What the server says of itself and of its models."""

import re
import tomllib

import pytest

import boxsieve
from boxsieve_server.config.model_tables import parse_models
from boxsieve_server.rpc.open_inference.metadata import Description
from tests.frames import random_yolov8
from tests.inference.calling import inputs_of, refusal


def described(text):
    [(name, model)] = parse_models({"m": tomllib.loads(text)}).items()
    return Description(name, model, max_images=64)


def shapes(tensors):
    return {tensor.name: (tensor.datatype, *tensor.shape) for tensor in tensors}


def test_liveness_and_readiness(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("yolo")
    assert client.is_model_ready("yolo", "1")
    assert not client.is_model_ready("yolo", "2")
    assert not client.is_model_ready("nameless")


def test_the_server_names_only_the_extensions_that_work(client):
    metadata = client.get_server_metadata()
    assert metadata.name == "boxsieve"
    assert metadata.extensions == ["model_configuration", "parameters", "statistics", "system_shared_memory"]
    assert refusal(client.get_model_repository_index).startswith("UNIMPLEMENTED")


def test_statistics_add_up_each_models_requests(client):
    [before] = client.get_inference_statistics("yolo", "1").model_stats
    for _ in range(3):
        client.infer("yolo", inputs_of(output=random_yolov8(2)))
    after, *others = client.get_inference_statistics().model_stats
    assert [model.name for model in others] == ["pose", "table", "face"]
    assert after.inference_count - before.inference_count == 6
    for step in ("success", "queue", "compute_infer", "compute_output"):
        then, now = (getattr(each.inference_stats, step) for each in (before, after))
        assert (now.count - then.count, now.ns > then.ns) == (3, True)
    assert refusal(client.get_inference_statistics, "yolu").startswith("NOT_FOUND")


def test_an_unknown_model_lists_the_known_ones(client):
    for call in (client.get_model_metadata, client.get_model_config, lambda name: client.infer(name, [])):
        assert re.match("NOT_FOUND: .*'yolu'.* yolo, pose, table, face", refusal(call, "yolu"))
    assert re.match("NOT_FOUND: .*only the version 1", refusal(client.get_model_metadata, "yolo", "2"))


@pytest.mark.parametrize(("model", "channels"), [("yolo", 84), ("pose", 56)])
def test_the_usual_outputs_are_those_of_the_metadata(client, model, channels):
    listed = client.get_model_metadata(model).outputs
    frames = random_yolov8(2)[:, :channels]
    frames[:, :4] /= 320 if model == "pose" else 1  # Its boxes are fractions.
    response = client.infer(model, inputs_of(output=frames)).get_response()
    assert [output.name for output in response.outputs] == [output.name for output in listed]
    assert ("detection_keypoints" in shapes(listed)) == (model == "pose")
    for output, stated in zip(response.outputs, listed, strict=True):
        assert output.datatype == stated.datatype
        assert all(said in (-1, size) for said, size in zip(stated.shape, output.shape, strict=True))
    assert list(shapes(response.outputs).items())[:4] == [
        ("num_detections", ("INT32", 2, 1)),
        ("detection_boxes", ("FP32", 2, 300, 4)),
        ("detection_scores", ("FP32", 2, 300)),
        ("detection_classes", ("INT32", 2, 300)),
    ]


def test_a_config_leaves_out_a_free_batch_axis(client):
    config = client.get_model_config("face", as_json=True)["config"]
    assert config["max_batch_size"] > 1
    assert config["input"][0] == {"name": "boxes", "data_type": "TYPE_FP32", "dims": ["-1", "4"]}
    assert config["output"][0] == {"name": "num_detections", "data_type": "TYPE_INT32", "dims": ["1"]}


def test_stated_inputs_are_listed_and_size_the_extras():
    description = described("""
        head = { layout = "yolov8", class_count = 80, extra_count = 32, input_size = [640, 640] }
        inputs.output0 = { shape = [1, 116, 8400], dtype = "bfloat16" }
        inputs.image_sizes = { shape = [1, 2] }
    """)
    inputs = shapes(description.metadata.inputs)
    assert inputs == {"output0": ("BF16", 1, 116, 8400), "image_sizes": ("INT32", 1, 2)}
    assert shapes(description.metadata.outputs)["detection_extras"] == ("FP32", -1, -1, 32)
    assert (description.config.max_batch_size, description.config.input[0].dims) == (0, [1, 116, 8400])


def test_anchors_have_no_batch_axis():
    description = described('head = { layout = "boxes_scores", variances = [0.1, 0.2] }')
    assert shapes(description.metadata.inputs)["anchors"] == ("FP32", -1, 4)
    assert description.config.max_batch_size == 0


def test_rotated_boxes_have_five_values():
    description = described('head = { layout = "rows", box_format = "cxcywhr" }')
    assert shapes(description.metadata.outputs)["detection_boxes"] == ("FP32", -1, -1, 5)


@pytest.mark.parametrize(
    ("layout", "inputs", "message"),
    [
        ("yolov8", '["output0"]', "m.inputs: must be a table"),
        ("yolov8", "{ a = [1, 84, 8400] }", "m.inputs.a: must be a table with keys from shape, dtype"),
        ("yolov8", '{ a = { dtype = "float16" } }', "m.inputs.a.shape: Field required"),
        ("yolov8", "{ a = { shape = [1, 84, -2] } }", "m.inputs.a.shape.2: .* or equal to -1, got -2"),
        ("yolov8", "{ a = { shape = [] } }", "m.inputs.a.shape: .* at least 2 items"),
        (
            "yolov8",
            '{ a = { shape = [1, 84, 9], dtype = "FP16" } }',
            "m.inputs.a.dtype: Input should be 'float32', ",
        ),
        ("yolov8", "{ a = { shape = [-1, 8400, 84] } }", "m: inputs do not suit .* transpose it"),
        ("yolov8", "{}", "m: inputs do not suit .* must be one tensor"),
        ("yolov8", "{ image_sizes = { shape = [2, 3] } }", "m.inputs.image_sizes.shape.1: Input should be 2"),
        ("detr", "{ logits = { shape = [1, -1, 92] } }", 'm: inputs do not suit .*"scores"'),
    ],
)
def test_wrong_inputs_are_refused_by_key(layout, inputs, message):
    with pytest.raises(boxsieve.InvalidInput, match=message):
        described(f'head = "{layout}"\ninputs = {inputs}')
