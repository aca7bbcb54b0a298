import io
import os
import pickle
import re
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from boxsieve import Head, InvalidInput
from boxsieve_client.cli.tensor_files import read_inputs

YOLO, PAIR = Head("yolov8"), Head("boxes_scores")
OUTPUT = np.random.default_rng(0).random((1, 84, 7), np.float32)
BOXES, SCORES, ANCHORS = np.ones((1, 7, 4)), np.ones((1, 7, 3)), np.full((7, 4), 2.0)


@pytest.fixture
def archive(tmp_path):
    def save(*unnamed, **arrays):
        np.savez(tmp_path / "out.npz", *unnamed, **arrays)
        return tmp_path / "out.npz"

    return save


@pytest.mark.parametrize(
    "arrays", [{"anything": OUTPUT}, {"output": OUTPUT, "other": OUTPUT + 1, "notes": np.array({"a": 1})}]
)
def test_the_only_array_or_the_inputs_own_name_needs_no_key(archive, arrays):
    [array] = read_inputs(archive(**arrays), YOLO, None).values()
    np.testing.assert_array_equal(array, OUTPUT)


def test_any_other_archive_lists_its_keys_and_the_flag(archive, cli):
    path = archive(first=OUTPUT, second=OUTPUT + 1)
    assert re.search("'first'.*'second'.*--key", cli("run", path, "--head yolov8").refusal())
    with pytest.raises(InvalidInput, match=r"no key 'third'.*holds first, second"):
        read_inputs(path, YOLO, ["third"])
    [array] = read_inputs(path, YOLO, ["second"]).values()
    np.testing.assert_array_equal(array, OUTPUT + 1)


@pytest.mark.parametrize(("scores", "batched"), [((7, 3), (1, 7, 3)), ((7,), (1, 7, 1))])
def test_one_image_needs_no_batch_axis(archive, scores, batched):
    arrays = read_inputs(archive(boxes=BOXES[0], scores=np.ones(scores), anchors=ANCHORS), PAIR, None)
    assert [array.shape for array in arrays.values()] == [(1, 7, 4), batched, (7, 4)]


def test_anchors_beside_other_arrays_are_never_paired_by_a_guess(archive):
    path = archive(boxes=BOXES, deltas=BOXES * 2, scores=SCORES, anchors=ANCHORS[None])
    with pytest.raises(InvalidInput, match=r"--key boxes=KEY.*--key anchors=none"):
        read_inputs(path, PAIR, None)
    assert list(read_inputs(path, PAIR, ["anchors=none"])) == ["boxes", "scores"]
    arrays = read_inputs(path, PAIR, ["boxes=deltas"])
    assert (arrays["boxes"].max(), arrays["anchors"].shape) == (2, (7, 4))


def test_saved_bfloat16_is_told_to_convert_before_saving(cli):
    np.save("out.npy", OUTPUT.astype(ml_dtypes.bfloat16))
    assert "bfloat16; convert it to float32 before saving" in cli("run out.npy --head yolov8").refusal()


def test_a_pipe_is_read_like_a_file():
    np.save(saved := io.BytesIO(), OUTPUT)
    reading, writing = os.pipe()
    os.write(writing, saved.getvalue())
    os.close(writing)
    np.testing.assert_array_equal(read_inputs(Path(f"/dev/fd/{reading}"), YOLO, None)["output"], OUTPUT)
    os.close(reading)


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda file, value: np.save(file, np.array([[value]])), "plain arrays"),
        (lambda file, value: np.savez(file, output=np.array([[value]])), "plain arrays"),
        (lambda file, value: pickle.dump(value, file), "not a .npy or .npz"),
    ],
)
def test_nothing_is_unpickled(tmp_path, save, message):
    with (tmp_path / "out.npy").open("wb") as file:
        save(file, LeavesAMark(tmp_path / "mark"))
    with pytest.raises(InvalidInput, match=message):
        read_inputs(tmp_path / "out.npy", YOLO, None)
    assert not (tmp_path / "mark").exists()


def test_a_torch_checkpoint_is_told_how_to_become_numpy(tmp_path):
    with zipfile.ZipFile(tmp_path / "out.pt", "w") as checkpoint:
        checkpoint.writestr("out/data.pkl", b"")
    with pytest.raises(InvalidInput, match=r"tensor\.cpu\(\)\.numpy\(\)"):
        read_inputs(tmp_path / "out.pt", YOLO, None)


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_damaged_file_is_refused_or_read_and_never_a_traceback(tmp_path, save):
    save(buffer := io.BytesIO(), OUTPUT)
    whole, path, rng = buffer.getvalue(), tmp_path / "out", np.random.default_rng(0)
    for length in range(0, len(whole), 97):
        path.write_bytes(whole[:length])
        with pytest.raises(InvalidInput):
            read_inputs(path, YOLO, None)
    refused = 0
    for position in [*range(190), *range(-90, 0)]:
        damaged = bytearray(whole)
        damaged[position] = rng.integers(256)
        path.write_bytes(damaged)
        try:
            read_inputs(path, YOLO, None)
        except InvalidInput:
            refused += 1
    assert refused > 50
