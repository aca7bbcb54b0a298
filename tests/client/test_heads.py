"""The newer heads, masks and names, by every way of reaching a server."""

import json

import numpy as np
import pytest
import tritonclient.grpc as triton

import boxsieve
from boxsieve import Head, InvalidInput, Options
from boxsieve_client import Client, ServiceError
from boxsieve_client.calls.info_cache import InfoCache
from boxsieve_client.calls.query import make_query
from boxsieve_protos.detections import decode_detections
from boxsieve_protos.models import encode_model
from boxsieve_protos.v1 import postprocess_pb2 as pb
from tests import raw_maps, real_tensors
from tests.compare import assert_same_image, assert_same_images
from tests.inference.calling import inputs_of
from tests.library import test_named_classes, test_query_masks
from tests.onnx_files import write_export
from tests.reference_masks import real_segmentation
from tests.servers import running_server

SEGMENTED, SEGMENTING, _ = real_segmentation()
SIZES = [(100, 150), (270, 203), (160, 160)]
MAPS = raw_maps.yolov5_maps(np.random.default_rng(0), 80)
RAW = Head("yolov5_raw", input_size=raw_maps.SIZE, anchor_sizes=raw_maps.ANCHORS, class_names={3: "犬"})
CONFIG = f"""
[models.seg.head]
file = "model.onnx"
mask_count = 32
channels_last = true
normalized = true
scale = {{ output = {SEGMENTING.scale["output"]}, protos = {SEGMENTING.scale["protos"]} }}
zero_point = {{ output = {SEGMENTING.zero_point["output"]}, protos = {SEGMENTING.zero_point["protos"]} }}
class_names = "coco"

[models.raw.head]
layout = "yolov5_raw"
input_size = [64, 96]
anchor_sizes = {json.dumps(raw_maps.ANCHORS)}
class_names = {{ 3 = "犬" }}

[models.detr]
head = "config.json"

[models.rf]
head = "rtdetr"
options = {{ score_threshold = 0.07 }}

[models.named]
head = {{ layout = "yolov8", class_names = "coco" }}
options = {{ classes = ["person", 5], score_threshold = {{ person = 0.8, default = 0.1 }}, masks = false }}
"""
CASES = {"seg": ([*SEGMENTED.values()], SEGMENTING, SIZES), "raw": (MAPS, RAW, [(99, 80), (300, 400)])}


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def address(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("heads")
    write_export(folder, [(1, 116, 2100), (1, 80, 80, 32)], image=(1, 320, 320, 3))
    (folder / "config.json").write_text('{"model_type": "detr", "id2label": {"1": "person"}}')
    (folder / "server.toml").write_text(CONFIG, "utf-8")
    with running_server(
        "--config", folder / "server.toml", "--shared-memory", device=request.param
    ) as server:
        yield server.address


@pytest.fixture(scope="module")
def client(address):
    with Client(address) as client:
        yield client


@pytest.mark.parametrize("transport", ["auto", "inline", "prefilter", "shared_memory"])
@pytest.mark.parametrize("name", CASES)
def test_by_head_and_by_name(address, transport, name):
    inputs, head, sizes = CASES[name]
    expected = boxsieve.postprocess(inputs, head, image_sizes=sizes)
    with Client(address, transport=transport) as client:
        assert_same_images(client.postprocess(inputs, head, image_sizes=sizes), expected)
        assert_same_images(client.postprocess(inputs, model=name, image_sizes=sizes), expected)


def test_a_model_from_a_config_takes_its_runtimes_mapping(client):
    stored = real_tensors.load("detr_r50")
    assert "person" in [name for image in client.postprocess(stored, model="detr") for name in image.names]


def test_a_model_is_prefiltered_for_only_if_the_client_can_read_all_of_it():
    info = pb.GetServerInfoResponse(models={"raw": encode_model(RAW, Options())})
    info.models["later"].CopyFrom(info.models["raw"])
    info.models["later"].revision = "of a head with a field that this client lacks"
    facts = InfoCache(lambda: info)
    facts.refresh()
    assert facts.definition(make_query(None, "raw", None, {})).head == RAW
    assert facts.definition(make_query(None, "later", None, {})) is None


def test_the_server_lists_every_model(client):
    models = client.server_info().models
    assert (list(models), models["raw"].head) == (["detr", "named", "raw", "rf", "seg"], RAW)


@pytest.mark.parametrize("transport", ["inline", "prefilter"])
def test_query_masks_and_named_classes(address, transport):
    output = test_named_classes.OUTPUT
    with Client(address, transport=transport) as client:
        test_query_masks.check_against_transformers(client.postprocess)
        test_query_masks.check_masks_can_be_skipped(client.postprocess)
        test_named_classes.check_names_mean_their_numbers(client.postprocess)
        (found,) = client.postprocess(output, model="named")
    options = Options(classes=[0, 5], score_threshold=test_named_classes.listed(0.1, {0: 0.8}))
    assert_same_image(found, boxsieve.postprocess(output, test_named_classes.HEAD, options)[0])


def test_query_masks_and_named_classes_by_open_inference(address):
    outputs, sizes = test_query_masks.OUTPUTS, test_query_masks.PHOTO
    (expected,) = boxsieve.postprocess(outputs, "rtdetr", test_query_masks.OPTIONS, image_sizes=sizes)
    inputs, frame = (
        inputs_of(**outputs, image_sizes=np.int32(sizes)),
        inputs_of(output=test_named_classes.OUTPUT),
    )
    with triton.InferenceServerClient(address) as client:
        bits = client.infer("rf", inputs).as_numpy("detection_mask_bits")
        np.testing.assert_array_equal(bits[0], expected.masks.packed()[1])
        assert client.infer("rf", inputs, parameters={"masks": False}).as_numpy("detection_mask_bits") is None
        with pytest.raises(triton.InferenceServerException, match="needs a model with masks"):
            client.infer("named", frame, outputs=[triton.InferRequestedOutput("detection_mask_bits")])
        parameters = {"classes": "person, stop sign, 5", "score_threshold": '{"person": 0.99}'}
        names = client.infer("named", frame, parameters=parameters).as_numpy("detection_names")
        assert set(names.flat) - {b"", b"stop sign"} == {b"bus"}


def test_masks_and_names_survive_a_merge(client):
    found = boxsieve.postprocess(SEGMENTED, SEGMENTING, image_sizes=SIZES)
    arguments = {"offsets": [(0, 0), (700, 5), (-3, 0)], "weights": [2, 1, 1], "bounded_scores": True}
    assert_same_images(client.merge([found], **arguments), boxsieve.merge([found], **arguments))


def test_masks_past_the_servers_limit_are_refused(client):
    with pytest.raises((InvalidInput, ServiceError), match="max-result-bytes"):
        client.postprocess(SEGMENTED, SEGMENTING, image_sizes=[(2**16, 2**16)] * 3)


@pytest.mark.parametrize(
    "fields",
    [
        {"windows": b"1234"},
        {"windows": np.int32([0, 0, 9, 2]).tobytes(), "bits": b"123"},
        {"windows": np.int32([0, 0, -9, -2]).tobytes(), "bits": b"12"},
        {"windows": np.int32([-(2**31), 0, 0, 0]).tobytes()},
        {"windows": bytes(16), "size": {"height": -1}},
    ],
)
def test_masks_that_contradict_themselves(fields):
    with pytest.raises(InvalidInput, match="masks"):
        decode_detections(pb.Detections(counts=[1], masks=[fields]))


def test_the_open_inference_protocol(address):
    with triton.InferenceServerClient(address) as client:
        answer = client.infer("seg", inputs_of(**SEGMENTED, image_sizes=np.int32(SIZES))).as_numpy
        raw = client.infer("raw", inputs_of(**dict(zip("abc", MAPS, strict=True)))).as_numpy
    np.testing.assert_array_equal(raw("detection_boxes"), boxsieve.postprocess(MAPS, RAW).boxes)
    for at, image in enumerate(boxsieve.postprocess(SEGMENTED, SEGMENTING, image_sizes=SIZES)):
        assert [name.decode() for name in answer("detection_names")[at, : len(image) + 1]] == [
            *image.names,
            "",
        ]
        bits = np.unpackbits(answer("detection_mask_bits")[at], bitorder="little")
        for (x, y, width, height), mask in zip(
            answer("detection_mask_windows")[at], np.asarray(image.masks), strict=False
        ):
            own, bits = np.split(bits, [height * -(-width // 8) * 8])
            np.testing.assert_array_equal(
                own.reshape(height, -1)[:, :width], mask[y : y + height, x : x + width]
            )
