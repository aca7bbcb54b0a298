"""`boxsieve detect`."""

import json
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

from tests.client.cli.conftest import SAMPLE

YUNET, FACES = SAMPLE / "yunet.onnx", SAMPLE / "faces.jpg"
AS_OPENCV = "--score-threshold 0.6 --iou-threshold 0.3"


def write_echo(shape, kind="float"):
    """A model whose one row is a box, a score, a class, and then the channels of the first pixel."""
    batch, axes = shape[0], [1, 2] if shape[3] == 3 else [2, 3]
    rows = ", ".join(["4, 4, 8, 8, 0.9, 1"] * batch)
    text = f"""
        <ir_version: 8, opset_import: ["": 13]>
        echo ({kind}{list(shape)} images) => (float[{batch}, 1, 9] output)
        <int64[2] starts = {{0, 0}}, int64[2] ends = {{1, 1}}, int64[2] axes = {{{axes[0]}, {axes[1]}}},
         int64[3] flat = {{{batch}, 1, 3}}, float[{batch}, 1, 6] row = {{{rows}}}>
        {{
            floats = Cast<to = 1>(images)
            corner = Slice(floats, starts, ends, axes)
            pixel = Reshape(corner, flat)
            output = Concat<axis = 2>(row, pixel)
        }}"""
    onnx.save(onnx.parser.parse_model(text), "echo.onnx")
    Image.new("RGB", (32, 64), (200, 100, 50)).save("orange.png")


def test_yunet_gives_opencvs_faces(cli, address):
    finder = cv2.FaceDetectorYN.create(str(YUNET), "", (640, 640), 0.6, 0.3)
    faces = finder.detect(cv2.imread(str(FACES)))[1]
    result = cli("detect", YUNET, FACES, AS_OPENCV, "--json").json()
    found = {
        key: [each[key] for each in result["images"][0]["detections"]]
        for key in ("box", "score", "keypoints")
    }
    assert len(faces) == 8
    boxes = np.hstack([faces[:, :2], faces[:, :2] + faces[:, 2:4]])
    np.testing.assert_allclose(found["box"], boxes.clip(0, 640), atol=0.01)
    np.testing.assert_allclose(
        np.array(found["keypoints"])[..., :2].reshape(8, 10), faces[:, 4:14].clip(0, 640), atol=0.01
    )
    np.testing.assert_allclose(found["score"], faces[:, 14], atol=1e-5)
    assert cli("detect", YUNET, FACES, AS_OPENCV, "--json --server", address).json() == result


def test_a_folder_is_drawn_and_an_unreadable_photo_fails_the_run_at_its_end(cli):
    Path("in/deep").mkdir(parents=True)
    Path("in/broken.jpg").write_bytes(FACES.read_bytes()[:2000])
    for ignored in ("notes.txt", "._0042.jpg"):
        Path("in", ignored).write_text("no photo")
    shutil.copy(FACES, "in/deep/café.JPG")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(FACES).crop((0, 0, 640, 600)).rotate(90, expand=True).save("in/0042.png", exif=exif)
    for _ in range(2):  # The drawings of the first run are no photos of the second.
        result = cli(
            "detect", YUNET, "in absent.jpg --draw in/out --coco out.json --category-ids 7 --json", AS_OPENCV
        )
    report = result.json(status=2)
    assert [(each["file"], each["height"]) for each in report["images"]] == [
        ("in/0042.png", 600),
        ("in/deep/café.JPG", 640),
    ]
    assert report["unreadable"] == ["in/broken.jpg", "absent.jpg"]
    assert ["in/broken.jpg" in result.err, "could not read 2 of 4 photos" in result.err] == [True, True]
    records = json.loads(Path("out.json").read_text())
    assert {(each["image_id"], each["category_id"]) for each in records} == {(42, 7), ("deep/café", 7)}
    assert len(records) == sum(len(each["detections"]) for each in report["images"])
    drawn, original = (np.asarray(Image.open(path), int) for path in ("in/out/0042.png", FACES))
    assert 0 < (drawn != original[:600]).any(axis=2).mean() < 0.2
    assert Path("in/out/deep/café.JPG").exists()


def test_each_question_is_settled_by_the_flags_that_it_names(cli):
    write_echo((1, 3, 16, 16))
    command = "detect echo.onnx orange.png --json"
    for cure in ("--layout rows", "--resize stretch", "--channel-order bgr", "--std 1", "--extra-count 3"):
        assert cure in cli(command).refusal()
        command += " " + cure
    [found] = cli(command).json()["images"][0]["detections"]
    assert (found["box"], found["extras"]) == ([8, 16, 16, 32], [50, 100, 200])


@pytest.mark.parametrize(
    ("shape", "kind", "flags", "pixel"),
    [
        ((2, 3, 16, 16), "float16", "--mean 100,0,0 --std 50", [2, 2, 1]),
        ((1, 16, 16, 3), "uint8", "", [200, 100, 50]),
    ],
)
def test_the_input_takes_the_models_axes_type_and_batch(cli, shape, kind, flags, pixel):
    write_echo(shape, kind)
    command = (
        "detect echo.onnx orange.png --json --head rows --extra-count 3 --resize stretch --channel-order rgb"
    )
    [image] = cli(command, flags).json()["images"]
    assert image["detections"][0]["extras"] == pixel


def test_centerface_runs_at_the_size_that_is_asked_for_and_not_at_its_files(cli):
    """Its one face is wherever the picture is red."""
    text = """
        <ir_version: 8, opset_import: ["": 13]>
        faces (float[10, 3, 32, 32] image)
        => (float[10, 1, 8, 8] heat, float[10, 2, 8, 8] scale, float[10, 2, 8, 8] offset,
            float[10, 10, 8, 8] marks)
        <float[1, 3, 1, 1] red = {0.0039, 0, 0}, float[1, 2, 1, 1] two = {0, 0},
         float[1, 10, 1, 1] ten = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0}>
        {
            heat = Conv<strides = [4, 4]>(image, red)
            scale = Mul(heat, two)
            offset = Mul(heat, two)
            marks = Mul(heat, ten)
        }"""
    onnx.save(onnx.parser.parse_model(text), "faces.onnx")
    photo = Image.new("RGB", (128, 64))
    photo.putpixel((100, 40), (255, 0, 0))
    photo.save("dot.png")
    assert "--input-size" in cli("detect", "faces.onnx dot.png").refusal()
    found = cli("detect", "faces.onnx dot.png --input-size 64,128 --json").json()
    assert [each["box"] for each in found["images"][0]["detections"]] == [[100, 40, 104, 44]]


def test_key_leaves_out_the_other_outputs(cli):
    write_echo((1, 3, 16, 16))
    model = onnx.load("echo.onnx")
    model.graph.output.append(onnx.helper.make_tensor_value_info("corner", onnx.TensorProto.FLOAT, None))
    onnx.save(model, "echo.onnx")
    command = "detect echo.onnx orange.png --json --head end_to_end --extra-count 3 --resize stretch"
    assert "--key" in cli(command).refusal()
    assert cli(command, "--key output").json()["images"][0]["valid_count"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("yunet.onnx a --draw a", "would overwrite the photo a/1.jpg"),
        ("yunet.onnx a --draw out.jpg", "takes a folder"),
        ("yunet.onnx a b --draw out", "would both be out/1.jpg"),
        ("yunet.onnx a b --coco out.json", "would both be 1 in --coco"),
        ("yunet.onnx a --coco yunet.onnx", "would overwrite"),
        ("yunet.onnx faces.jpg --coco out.json", "--category-ids classes"),
        ("yunet.onnx a --key cls_9", "did you mean cls_8"),
        ("yunet.onnx a --key cls_8", "--key chooses among the outputs"),
        ("yunet.onnx empty", "holds no photos"),
        ("yunet.onnx a --input-size 320", "check --input-size"),
        ("yunet.onnx a --std 1,2", "--std must be one number"),
        ("a/1.jpg a", "a/1.jpg cannot be read as an ONNX model"),
    ],
)
def test_bad_input_gets_one_line(cli, arguments, message):
    shutil.copy(YUNET, ".")
    shutil.copy(FACES, ".")
    for folder in ("a", "b", "empty"):
        Path(folder).mkdir()
    for folder in ("a", "b"):
        Image.new("RGB", (8, 8)).save(f"{folder}/1.jpg")
    assert message in cli("detect", arguments).refusal()


def test_without_onnx_runtime_the_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "boxsieve[detect]" in cli("detect", YUNET, FACES).refusal()
