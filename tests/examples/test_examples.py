"""Each example, run as a user would, on a model that boxes the red pixels of its 64 x 64 input."""

import numpy as np
import pytest
from PIL import Image

from tests import dense_models
from tests.processes import ROOT, printed_by
from tests.servers import running_server

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

EXAMPLES = ROOT / "examples"
RED_BOX_MODEL = """
<ir_version: 8, opset_import: ["": 13]>
red_box (float[1, 3, 64, 64] images) => (float[1, 5, 1] output0)
<int64 first = {0}, int64 second = {1}, float half = {0.5}, float sure = {0.9},
 int64[1] one = {1}, int64[3] shape = {1, 5, 1}>
{
    red = Gather<axis = 1>(images, first)
    green = Gather<axis = 1>(images, second)
    redness = Sub(red, green)
    is_red = Greater(redness, half)
    mask = Cast<to = 1>(is_red)
    columns = ReduceMax<axes = [1], keepdims = 0>(mask)
    rows = ReduceMax<axes = [2], keepdims = 0>(mask)
    spans = Concat<axis = 0>(columns, rows)
    size = ReduceSum<keepdims = 0>(spans, one)
    first_red = ArgMax<axis = 1, keepdims = 0>(spans)
    corner = Cast<to = 1>(first_red)
    reach = Mul(size, half)
    centre = Add(corner, reach)
    any_red = ReduceMax<axes = [1], keepdims = 0>(columns)
    score = Mul(any_red, sure)
    row = Concat<axis = 0>(centre, size, score)
    output0 = Reshape(row, shape)
}
"""


@pytest.fixture
def boxes_from(tmp_path):
    onnx.save(onnx.parser.parse_model(RED_BOX_MODEL), tmp_path / "model.onnx")

    def run(example, *arguments):
        printed = printed_by(EXAMPLES / example, "model.onnx", *arguments, "--class-count", 1, cwd=tmp_path)
        return np.array([line.split()[-4:] for line in printed.splitlines() if "box" in line], float)

    return run


def picture(size, *boxes):
    photo = Image.new("RGB", size, "white")
    for box in boxes:
        photo.paste("red", box)
    return photo


def test_a_photo_gives_its_box_in_photo_pixels(tmp_path, boxes_from):
    picture((256, 128), (40, 20, 120, 100)).save(tmp_path / "photo.png")
    np.testing.assert_allclose(boxes_from("onnx_photo.py", "photo.png"), [(40, 20, 120, 100)], atol=0.1)


def test_a_video_gives_each_frame_its_own_box_in_order(tmp_path, boxes_from):
    cv2 = pytest.importorskip("cv2")
    boxes = [(left, 16, left + 32, 48) for left in range(0, 96, 16)]
    video = cv2.VideoWriter(str(tmp_path / "video.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 25, (128, 64))
    for box in boxes:
        video.write(np.asarray(picture((128, 64), box))[..., ::-1])
    video.release()
    with running_server() as server:
        found = boxes_from("video_stream.py", "video.avi", "--server", server.address)
    np.testing.assert_allclose(found, boxes, atol=0.1)


def test_tiles_give_one_whole_box_for_an_object_that_their_edges_cut(tmp_path, boxes_from):
    boxes = [(45, 10, 70, 30), (180, 130, 195, 145)]
    picture((200, 150), *boxes).save(tmp_path / "photo.png")
    with_small_tiles = boxes_from("tiled_photo.py", "photo.png", "--tile", "64")
    np.testing.assert_allclose(sorted(with_small_tiles.tolist()), boxes, atol=0.1)


def test_faces_are_drawn_in_under_ten_lines(tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    printed_by("examples/faces.py", cwd=tmp_path)
    drawn, photo = (
        np.asarray(Image.open(tmp_path / name)) for name in ("faces.png", "examples/sample/faces.jpg")
    )
    changed = (drawn != photo).any(axis=2)
    boxes = dense_models.load("yunet")["want_boxes"].clip(0, 639).round().astype(int)
    assert all(
        changed[bottom - 1 : bottom + 2, (left + right) // 2].any() for left, _, right, bottom in boxes
    )
    assert changed.mean() < 0.2
    assert len(list(filter(None, (EXAMPLES / "faces.py").read_text().splitlines()))) < 10


def test_masks_are_drawn(tmp_path):
    printed = printed_by(EXAMPLES / "masks.py", tmp_path / "out.png")
    assert {"bus", "person"} <= set(printed.split())
    assert (
        (np.asarray(Image.open(tmp_path / "out.png"))[400:500, 350:600] != 105).any(axis=2).all()
    )  # The bus.


def test_every_camera_gets_every_answer():
    with running_server() as server:
        lines = printed_by(
            EXAMPLES / "many_cameras.py", "--server", server.address, "--frames", "5"
        ).splitlines()
    assert sorted(lines) == sorted(
        f"camera {number}: 5 frames, the last with cup, dining table" for number in range(16)
    )
