import numpy as np
import pytest

from tests import real_tensors

YOLOX = "--head yolox --input-size 416"
SEGMENTS = "--head yolov8 --class-count 80 --scale 0.0181 --zero-point 18"
SSD = "--head boxes_scores --background-class 0 --score-threshold 0.7"


@pytest.mark.parametrize(
    ("file", "flags", "warning"),
    [
        ("yolox_nano_416", f"{YOLOX} --image-size 400,600", "pass --resize top_left"),
        ("yolox_nano_416", f"{YOLOX} --image-size 400,600 --resize letterbox", None),
        ("yolox_nano_416", f"{YOLOX} --names coco", None),
        (
            "yolov8n_320_normalized",
            "--head yolov8 --input-size 320 --image-size 400,600",
            "pass --normalized",
        ),
        ("yolov8n_320_normalized", "--head yolov8 --normalized --input-size 320", None),
        ("yolov8n_seg_320_int8", SEGMENTS, "pass --normalized"),
        ("yolo26n_640_end2end", "--head rows", "pass --normalized"),
        ("ssd_face_640x480", f"{SSD} --variances 0.1,0.2", "pass --normalized"),
        ("ssd_face_640x480", f"{SSD} --variances 0.1,0.2 --normalized", None),
        ("yolov5n", "--head yolov5 --normalized", "look like pixels"),
        ("yolov5n", "--head yolov5 --names coco", None),
        ("yolov5n", "--head yolov5 --names coco91", "1 to 90, but the head has classes 0 to 79"),
        ("detr_r50", "--head detr --names coco", "pass --names coco91"),
        ("detr_r50", "--head detr --names coco91", None),
    ],
)
def test_a_real_tensor_is_doubted_only_when_misread(cli, file, flags, warning):
    result = cli("run", real_tensors.DIRECTORY / f"{file}.npz", "--json --batch-index 0", flags)
    assert result.json()["images"][0]["detections"]
    assert [warning in line for line in result.err.splitlines()] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("names", "flags", "warning"),
    [
        ("a,b,c", "--head boxes_scores", ""),
        ("a,b", "--head boxes_scores --background-class 2", ""),
        ("1: a\n2: b", "--head boxes_scores --background-class 0", ""),
        ("a,b", "--head boxes_scores --background-class 0", "0 to 1, but the head has classes 0 to 2"),
        ("name\na\nb\nc", "--head boxes_scores", "4 names"),
        ("a,b,c,d", "--head rows", ""),
        ("a,b", "--head rows", "class 2 was found"),
    ],
)
def test_names_are_counted_against_the_classes(cli, tmp_path, names, flags, warning):
    (tmp_path / "names.txt").write_text(names)
    np.savez("out.npz", boxes=[[0.0, 0, 9, 9]], scores=[[0, 0.9, 0]], output=[[0, 0, 9, 9, 0.9, 2]])
    result = cli("run out.npz --names names.txt", flags)
    assert (result.status, bool(result.err)) == (0, bool(warning))
    assert warning in result.err
