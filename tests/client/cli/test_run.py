import os
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pytest
from PIL import Image

from boxsieve import Head, Options
from boxsieve_client.cli.field_flags import HeadFlags, OptionFlags, given_fields
from tests import real_tensors
from tests.client.cli.conftest import SAMPLE
from tests.processes import printed_by

# What ultralytics finds in the float32 tensor that the sample was narrowed from.
CUP, TABLE = [169.55, 19.15, 423.05, 322.32], [0, 1.55, 582.29, 397.10]
CYAN = (115, 255, 255)


def detections(result):
    [image] = result.json()["images"]
    return image["detections"]


def test_the_sample_gives_named_boxes_in_photo_pixels(cli, tensor, photo):
    result = cli("run", tensor, "--head yolov8 --names coco --json --image", photo)
    cup, table = detections(result)
    assert (cup["name"], cup["class"], cup["index"], table["name"]) == ("cup", 41, 8170, "dining table")
    np.testing.assert_allclose([cup["box"], table["box"]], [CUP, TABLE], atol=0.5)
    assert "640 x 640" in result.err
    by_size = cli(
        "run", tensor, "--head yolov8 --names coco --json --input-size 640x640 --image-size 400,600"
    )
    assert (detections(by_size), by_size.err) == ([cup, table], "")


def test_the_table(cli, tensor):
    lines = cli("run", tensor, "--head yolov8 --names coco --max-detections 1").out.splitlines()
    assert lines[:2] == ["on cpu", "image 0: 1 detection from 22 candidates, cut short by a limit"]
    assert lines[2].split() == ["class", "name", "score", "x1", "y1", "x2", "y2", "row"]
    assert lines[3].split()[:3] == ["41", "cup", "0.833"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda output: output[0],
        lambda output: output.astype(np.float64),
        lambda output: np.asfortranarray(output[0], np.float32),
        lambda output: output.astype(">f4"),
        lambda output: np.asfortranarray(output, ">f8"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_answer(cli, tensor, address, convert):
    np.save("saved.npy", convert(np.load(tensor)["output"]))
    expected = detections(cli("run", tensor, "--head yolov8 --json"))
    assert detections(cli("run saved.npy --head yolov8 --json")) == expected
    assert detections(cli("run saved.npy --head yolov8 --json --server", address)) == expected


@pytest.mark.parametrize(
    "place",
    ["--device cuda", *(f"--server {{}} --transport {t}" for t in ("inline", "prefilter", "shared_memory"))],
)
def test_every_place_gives_the_same_answer(cli, tensor, address, place):
    found = cli("run", tensor, "--head yolov8 --json", place.format(address)).json()
    assert found["images"] == cli("run", tensor, "--head yolov8 --json").json()["images"]
    assert found["devices"] == ["cuda" if "cuda" in place else "cpu"]


def test_a_named_model_keeps_the_options_that_no_flag_sets(cli, tensor, photo, address):
    command = "run", tensor, "--json --model yolo --server", address, "--image", photo
    [cup] = detections(cli(*command))
    np.testing.assert_allclose(cup["box"], CUP, atol=0.5)
    assert len(detections(cli(*command, "--score-threshold 0.001"))) == 7
    assert "leave out --head" in cli(*command, "--head yolov8").refusal()
    assert "it has yolo" in cli("run", tensor, "--model other --server", address).refusal()


def test_a_servers_refusal_is_worded_in_flags_that_cure_it(cli, tensor, photo, address):
    command = "run", tensor, "--json --model yolo_bare --server", address, "--image", photo
    assert "--input-size HEIGHT,WIDTH" in cli(*command).refusal()
    cup, _ = detections(cli(*command, "--input-size 640 --names coco"))
    assert (cup["name"], cup["box"]) == ("cup", pytest.approx(CUP, abs=0.5))


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("class_count", "2", 2),
        ("zero_point", "-3", -3),
        ("resize", "top_left", "top_left"),
        ("input_size", "48,64", (48, 64)),
        ("strides", "8", [8]),
        ("strides", "[8, 16 32]", [8, 16, 32]),
        ("scale", "boxes=0.5, scores=2", {"boxes": 0.5, "scores": 2}),
        ("anchor_sizes", "[[1,2],[3,4]]", [[1, 2], [3, 4]]),
        ("class_names", "a, b c", ["a", "b c"]),
        ("class_names", "face", ["face"]),
        ("score_threshold", "0.5", 0.5),
        ("score_threshold", "0,0.5", [0, 0.5]),
        ("classes", "1", [1]),
        ("max_detections", "None", None),
        ("method", "none", "none"),
    ],
)
def test_a_flag_is_read_by_its_fields_type(name, text, value):
    group = HeadFlags if hasattr(HeadFlags, name) else OptionFlags
    assert given_fields(group(**{name: text})) == {name: value}


def test_every_field_of_head_and_options_has_a_flag_with_help():
    for group, owner in ((HeadFlags, Head), (OptionFlags, Options)):
        helped = [field.name for field in fields(group) if field.type.__metadata__[0].help]
        assert helped == [field.name for field in fields(owner)]


def test_layout_adjusts_a_head_like_any_other_field(cli, tensor):
    expected = detections(cli("run", tensor, "--head yolov8 --json"))
    assert detections(cli("run", tensor, "--layout yolov8 --json")) == expected
    assert detections(cli("run", tensor, "--head rows --layout yolov8 --json")) == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "with --head: a layout"),
        ("--head yolo8", "did you mean yolov8"),
        ("--head yolov5", "--class-count"),
        ("--head yolox", "needs --input-size"),
        ("--head yolo11", "uses the layout yolov8"),
        ("--head yolov5 --class-count 80", "use the layout yolov8"),
        ("--head yolov8 --iou-threshold 45", "--iou-threshold must be a number from 0 to 1"),
        ("--head yolox --strides 8,wide", "--strides[1] must be an integer"),
        ("--head yolov8 --max-detections all", "--max-detections must be an integer"),
        ("--head yolov8 --input-size 640x480", "HEIGHT,WIDTH"),
        ("--head yolov8 --image-size 1000,1600", "--input-size HEIGHT,WIDTH"),
        ("--head yolov8 --batch-index 1", "in a batch of 1"),
        ("--head yolov8 --names absent.txt", "no file absent.txt"),
        ("--head yolov8 --class-count 80 --names cat,dog", "80 classes, got 2 names"),
        ("--head yolov8 --device gpu", "cuda"),
        ("--head yolov8 --transport inline", "pass --server too"),
        ("--model yolo", "pass --server too"),
        ("--head yolov8 --draw out.jpg", "pass it with --image"),
        ("--head yolov8 --image absent.jpg", "absent.jpg: No such file"),
        ("--head yolov8 --image notes.txt", "not a picture"),
        ("--head yolov8 --image a.png --image a.png", "holds 1 image, but --image was given 2 times"),
        ("--head yolov8 --image a.png --draw ./a.png", "would overwrite a.png"),
        ("--head yolov8 --image a.png --input-size 640 --draw b.png --font notes.txt", "TrueType"),
        ("--head yolov8 --image a.png --draw out", "such as out.jpg"),
        ("--head yolov8 --image a.png --draw absent/out.jpg", "a folder that exists"),
    ],
)
def test_bad_input_gets_one_line(cli, tensor, tmp_path, flags, message):
    Image.new("RGB", (8, 8)).save("a.png")
    (tmp_path / "notes.txt").write_text("notes")
    assert message in cli("run", tensor, flags).refusal()


def test_an_absent_file_or_server_gets_one_line(cli, tensor, dead_address):
    assert cli("run absent.npy --head yolov8").refusal() == "boxsieve: absent.npy: No such file or directory"
    assert f"no answer from {dead_address}" in cli(
        "run", tensor, "--head yolov8 --server", dead_address
    ).refusal(1)


def test_a_failed_drawing_leaves_the_old_file(cli, tensor, photo, tmp_path):
    (tmp_path / "out.xbm").write_text("old")
    result = cli("run", tensor, "--head yolov8 --input-size 640 --draw out.xbm --image", photo)
    assert "try .jpg or .png" in result.refusal()
    assert (tmp_path / "out.xbm").read_text() == "old"


def test_a_closed_pipe_ends_the_run_quietly(tensor, address):
    reading, writing = os.pipe()
    os.close(reading)
    command = [
        sys.executable,
        "-m",
        "boxsieve_client.cli",
        "run",
        tensor,
        "--head=yolov8",
        f"--server={address}",
    ]
    ended = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (ended.returncode, ended.stderr) == (1, b"")


def test_names_and_keys_stay_text(cli, tmp_path):
    np.save("rows.npy", [[0, 0, 9, 9, 0.9, 0]])
    (tmp_path / "names.txt").write_text("[red]\x1b[2Jcat\n")
    assert "[red]\\x1b[2Jcat" in cli("run rows.npy --head rows --names names.txt").out
    np.savez("two.npz", **{"a\x1b[2J\nb": np.ones((2, 6)), "c": np.ones((2, 6))})
    assert "holds a\\x1b[2J\\nb, c" in cli("run two.npz --head rows --key d").refusal()


def test_json_has_no_nan(cli):
    np.save("out.npy", np.array([[5, 5, 2, 2, 0.9, np.nan]]).T)
    assert detections(cli("run out.npy --head yolov8 --class-count 1 --extra-count 1 --json"))[0][
        "extras"
    ] == [None]


def test_an_ascii_terminal_gets_escapes_and_a_remote_run_loads_no_compiler(tmp_path, address):
    np.save(tmp_path / "rows.npy", [[0, 0, 9, 9, 0.9, 0]])
    (tmp_path / "names.txt").write_text("Café", "utf-8")
    program = "import sys; sys.modules.update(cupy=None); from boxsieve_client.cli import main; main()"
    words = f"run rows.npy --head rows --names names.txt --server {address}".split()
    printed = printed_by(
        "-c", program, *words, cwd=tmp_path, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0"
    )
    assert printed.splitlines()[-1].split()[:3] == ["0", "Caf\\xe9", "0.900"]


def draw(cli, rows, flags, orientation=1):
    """The picture of `rows`, drawn on a black photo that is 200 wide and 300 high once turned upright."""
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", (200, 300) if orientation == 1 else (300, 200)).save("in.jpg", exif=exif)
    np.save("rows.npy", np.array(rows, np.float32).T)
    command = "run rows.npy --head yolov8 --class-count 1 --input-size 300,200 --image in.jpg --draw out.png"
    assert cli(command, flags).status == 0
    with Image.open("out.png") as picture:
        assert (picture.size, picture.getexif().get(0x0112, 1)) == ((200, 300), 1)
        return picture.load()


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_box_is_drawn_on_the_upright_photo(cli, orientation):
    pixel = draw(cli, [[100, 200, 120, 80, 0.9]], "", orientation)
    assert [pixel[40, 200], pixel[160, 200], pixel[100, 240], pixel[100, 200]] == [CYAN] * 3 + [(0, 0, 0)]


def test_a_rotated_box_turns_from_x_towards_y(cli):
    pixel = draw(cli, [[100, 150, 100 * 2**0.5, 20, 0.9, np.pi / 4]], "--box-format cxcywhr")
    assert any(pixel[150 + step, 200 + step] == CYAN for step in (-1, 0, 1))
    assert all(pixel[50 - step, 200 + step] == (0, 0, 0) for step in range(-9, 10))


def test_only_visible_keypoints_are_drawn(cli):
    pixel = draw(cli, [[100, 200, 120, 80, 0.9, 80, 200, 0.9, 120, 200, 0.1]], "--keypoint-count 2")
    assert (pixel[80, 200], pixel[120, 200]) == ((255, 255, 255), (0, 0, 0))


@pytest.mark.parametrize(
    ("file", "flags"),
    [
        ("detr_r50", "--head detr --score-threshold 0.5"),
        ("yolov5n", "--head yolov5"),
        (
            "ssd_face_640x480",
            "--head boxes_scores --key anchors=none --background-class 0 --normalized "
            "--resize stretch --score-threshold 0.7 --iou-threshold 0.3 --max-candidates 200",
        ),
        (
            "yolov8n_pose_320",
            "--head yolov8 --class-count 1 --keypoint-count 17 --normalized",
        ),
        (
            "ssd_face_640x480",
            "--head boxes_scores --key boxes=deltas --key scores=logits --variances 0.1,0.2 "
            "--activation softmax --background-class 0 --normalized --resize stretch "
            "--score-threshold 0.7 --iou-threshold 0.3 --max-candidates 200",
        ),
    ],
)
def test_real_archives_give_their_stored_rows(cli, file, flags):
    stored = real_tensors.load(file)
    sizes = [f"--image-size {height},{width}" for height, width in stored["orig_hw"]]
    images = cli("run", real_tensors.DIRECTORY / f"{file}.npz", "--json", flags, *sizes).json()["images"]
    expected = np.split(stored["deploy_index"], np.cumsum(stored["deploy_counts"])[:-1])
    assert [{each["index"] for each in image["detections"]} for image in images] == list(map(set, expected))


def test_names_in_options_and_query_masks(cli):
    named = "run", SAMPLE / "coffee_yolov8n.npz", "--head", "yolov8", "--names", "coco", "--json"
    flags = "--classes", "cup,60", "--score-threshold", "cup=0.9,default=0.3"
    (image,) = cli(*named, *flags).json()["images"]
    assert [each["name"] for each in image["detections"]] == ["dining table"]
    assert "did you mean 'cup'?" in cli(*named, "--classes", "cups").refusal()

    queries = "run", real_tensors.DIRECTORY / "rfdetr_seg_untrained.npz", "--head", "rtdetr", "--json"
    for flag, has_mask in (("--image-size=400,600", True), ("--no-masks", False)):
        (image,) = cli(*queries, "--score-threshold", "0.07", flag).json()["images"]
        assert ["mask" in each for each in image["detections"]] == [has_mask] * 11
