"""`boxsieve run` with masks, maps, and heads that a model's file gives."""

import numpy as np
from PIL import Image

import boxsieve
from boxsieve import Head
from tests import raw_maps, real_tensors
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
        "--head yolov8 --mask-count 32 --input-size 320 --json --batch-index 0 --draw out.png --image",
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
    assert "keypoint_count=17" in cli("run", tensor, "--head", unsettled).refusal()


def test_rows_that_contradict_the_input_size(cli):
    np.save("wide.npy", np.zeros((1, 84, 5040), "f4"))
    refusal = cli("run wide.npy --head yolov8 --input-size 640 --image-size 1080,1920").refusal()
    assert refusal.endswith("set --input-size 384,640")
