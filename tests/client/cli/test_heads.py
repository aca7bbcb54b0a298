"""`boxsieve run` with masks, maps, and heads that a model's file gives."""

import re
from dataclasses import fields

import numpy as np
import pytest
from PIL import Image

import boxsieve
from boxsieve import Head
from boxsieve.engine import listed_outputs
from boxsieve_client.cli.detector import as_flag
from tests import dense_models, misreadings, raw_maps, real_tensors
from tests.onnx_files import write_export
from tests.reference_masks import real_segmentation


def boxes_of(result):
    return [[each["box"] for each in image["detections"]] for image in result.json()["images"]]


def test_masks_are_listed_and_drawn(cli, photo):
    inputs, head, _ = real_segmentation()
    pairs = {
        name: ",".join(f"{key}={value}" for key, value in getattr(head, name).items())
        for name in ("scale", "zero_point")
    }
    flags = f"--scale {pairs['scale']} --zero-point {pairs['zero_point']} --normalized --channels-last"
    file = real_tensors.DIRECTORY / "yolov8n_seg_320_int8.npz"
    result = cli(
        "run",
        file,
        "--head yolov8 --mask-count 32 --json --batch-index 0 --draw out.png --image",
        photo,
        flags,
    )
    original = Image.open(photo)
    first = {name: array[:1] for name, array in inputs.items()}
    (expected,) = boxsieve.postprocess(first, head, image_sizes=[original.size[::-1]])
    assert [each["mask"] for each in result.json()["images"][0]["detections"]] == expected.masks.rle()
    changed = (np.asarray(Image.open("out.png")) != np.asarray(original)).any(axis=2)
    assert changed[expected.masks[0]].mean() > 0.99


def test_maps_in_an_archive(cli):
    maps = raw_maps.yolov5_maps(np.random.default_rng(0), 2)
    np.savez("maps.npz", *maps)
    head = Head("yolov5_raw", input_size=raw_maps.SIZE, anchor_sizes=raw_maps.ANCHORS, class_count=2)
    command = "run maps.npz --json --head yolov5_raw --input-size 64,96 --class-names cat,dog --anchor-sizes"
    expected = [image.boxes.tolist() for image in boxsieve.postprocess(maps, head)]
    assert boxes_of(cli(command, "10,13,16,30/30,61,62,45/116,90,156,198")) == expected
    assert (
        "--anchor-sizes must be pairs for each of the 2"
        in cli(command, "1,2,3,4 --key arr_0 --key arr_1").refusal()
    )


def test_a_lone_map(cli):
    np.save("map.npy", raw_maps.yolov8_maps(np.random.default_rng(0), 80)[0])
    assert all(boxes_of(cli("run map.npy --json --head yolov8_raw --input-size 64,96")))


def test_the_head_of_an_export(cli, tensor, tmp_path):
    names = {"task": "detect", "names": str({label: f"thing{label}" for label in range(80)})}
    result = cli("run", tensor, "--json --head", write_export(tmp_path, [(1, 84, 8400)], names))
    assert result.json()["images"][0]["detections"][0]["name"] == "thing41"
    unsettled = write_export(tmp_path, [(1, 56, 8400)])
    assert "--keypoint-count 17" in cli("run", tensor, "--head", unsettled).refusal()


@pytest.mark.parametrize("family", dense_models.FAMILIES)
def test_a_dense_models_outputs_in_an_archive(cli, family):
    outputs, head, options = dense_models.call_of(family)
    np.savez("outputs.npz", **outputs)
    [boxes] = boxes_of(cli("run outputs.npz --json", *flags_of(head), *flags_of(options)))
    assert boxes == boxsieve.postprocess(outputs, head, options)[0].boxes.tolist()


def flags_of(settings):
    for field in fields(settings):
        if (value := getattr(settings, field.name)) != field.default:
            yield as_flag(field.name, repr(value))


@pytest.mark.parametrize("name", misreadings.cases())
def test_a_misreading_is_refused_and_the_flags_that_it_names_cure_it(cli, address, name):
    case = misreadings.cases()[name]
    np.savez("in.npz", **{key or "output": array for key, array in listed_outputs(case.inputs).items()})
    sizes = [f"--image-size {height},{width}" for height, width in case.image_sizes or ()]
    command = "run in.npz --json", *flags_of(case.head), *flags_of(case.options), *sizes
    cures = [as_flag(field, repr(value)) for field, value in case.cure.items()]
    refusal = cli(*command).refusal()
    assert [cure for cure in cures if cure not in refusal.replace("the layout", "--layout")] == []
    assert cli(*command, "--server", address).refusal() == refusal
    expected = boxsieve.postprocess(case.inputs, *case.cured(), image_sizes=case.image_sizes)
    assert boxes_of(cli(*command, *cures)) == [image.boxes.tolist() for image in expected]


def test_a_question_about_an_export_is_settled_by_each_answer_that_it_offers(cli, tmp_path):
    stored = real_tensors.load("yolox_nano_416")
    np.save("out.npy", stored["output"])
    command = (
        "run out.npy --json --image-size 416,416 --head",
        write_export(tmp_path, [(1, 3549, 85)], image=(1, 3, 416, 416)),
    )
    decoded, undecoded = re.findall(r"(--layout \w+) and (--class-count 80)", cli(*command).refusal())
    assert len(boxes_of(cli(*command, *undecoded))[0]) == 23
    np.save("out.npy", np.dstack([stored["decoded_cxcywh"], stored["output"][..., 4:]]))
    assert "--resize top_left" in cli(*command, *decoded).refusal()
    assert len(boxes_of(cli(*command, *decoded, "--resize top_left"))[0]) == 23
