import io
import os
import pickle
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
    "arrays",
    [
        {"anything": OUTPUT},
        {"output": OUTPUT, "other": OUTPUT + 1},
        {"output0": OUTPUT, "size": np.array([640, 640]), "name": np.array("bus")},
        {"output0": OUTPUT, "notes": np.array({"a": 1})},
    ],
)
def test_an_archive_with_one_answer_needs_no_key(archive, arrays):
    np.testing.assert_array_equal(read_inputs(archive(**arrays), YOLO, None)["output"], OUTPUT)


def test_an_ambiguous_archive_lists_its_keys_and_the_flag(archive):
    path = archive(first=OUTPUT, second=OUTPUT + 1)
    with pytest.raises(InvalidInput, match=r"first \[1, 84, 7\], second \[1, 84, 7\].*--key KEY"):
        read_inputs(path, YOLO, None)
    np.testing.assert_array_equal(read_inputs(path, YOLO, ["second"])["output"], OUTPUT + 1)


@pytest.mark.parametrize(
    ("head", "keys", "message"),
    [
        (YOLO, ["third"], "no key 'third'; it holds boxes"),
        (YOLO, ["none"], "no key 'none'"),
        (YOLO, ["boxes", "scores"], "at most once"),
        (PAIR, ["boxes"], "--key boxes=KEY --key scores=KEY"),
        (PAIR, ["boxes=none", "anchors=none"], "no key 'none'"),
        (Head("detr"), ["anchors=boxes"], "--key boxes=KEY --key scores=KEY,"),
    ],
)
def test_a_wrong_key_is_explained(archive, head, keys, message):
    with pytest.raises(InvalidInput, match=message):
        read_inputs(archive(boxes=BOXES, scores=SCORES), head, keys)


@pytest.mark.parametrize(
    ("boxes", "scores", "shapes"),
    [
        ((7, 4), (7, 3), ((1, 7, 4), (1, 7, 3))),
        ((7, 4), (7,), ((1, 7, 4), (1, 7, 1))),
        ((7, 3, 4), (7, 3), ((1, 7, 3, 4), (1, 7, 3))),
        ((2, 7, 4), (2, 7, 3), ((2, 7, 4), (2, 7, 3))),
    ],
)
def test_an_unnamed_pair_is_told_apart_by_shape(archive, boxes, scores, shapes):
    arrays = read_inputs(archive(np.ones(scores), np.ones(boxes)), PAIR, None)
    assert (arrays["boxes"].shape, arrays["scores"].shape) == shapes


def test_scores_that_may_lack_either_axis_are_refused(archive):
    with pytest.raises(InvalidInput, match="class axis or a batch axis"):
        read_inputs(archive(boxes=BOXES, scores=np.ones((1, 7))), PAIR, None)


def test_detr_is_read_under_its_own_names(archive):
    arrays = read_inputs(archive(pred_boxes=BOXES, logits=SCORES, more=BOXES * 2), Head("detr"), None)
    np.testing.assert_array_equal(arrays["boxes"], BOXES)
    np.testing.assert_array_equal(arrays["scores"], SCORES)


def test_anchors_are_used_only_when_the_boxes_must_be_deltas(archive):
    path = archive(deltas=BOXES, scores=SCORES, anchors=ANCHORS[None])
    np.testing.assert_array_equal(read_inputs(path, PAIR, None)["anchors"], ANCHORS)
    path = archive(boxes=BOXES, deltas=BOXES, scores=SCORES, anchors=ANCHORS)
    with pytest.raises(InvalidInput, match="--key anchors=none"):
        read_inputs(path, PAIR, None)
    assert "anchors" not in read_inputs(path, PAIR, ["anchors=none"])
    assert "anchors" in read_inputs(path, PAIR, ["boxes=deltas", "anchors=anchors"])
    assert "anchors" in read_inputs(path, Head("boxes_scores", variances=(0.1, 0.2)), ["boxes=deltas"])


def test_a_head_that_decodes_takes_the_undecoded_arrays(archive):
    head = Head("boxes_scores", variances=(0.1, 0.2), activation="softmax")
    path = archive(boxes=BOXES, deltas=BOXES * 2, scores=SCORES, logits=SCORES * 3, anchors=ANCHORS)
    arrays = read_inputs(path, head, None)
    assert (arrays["boxes"].max(), arrays["scores"].max()) == (2, 3)
    arrays = read_inputs(path, PAIR, ["anchors=anchors"])
    assert (arrays["boxes"].max(), arrays["scores"].max()) == (2, 1)
    assert read_inputs(path, head, ["boxes=boxes"])["boxes"].max() == 1
    assert (
        read_inputs(archive(boxes=BOXES, scores=BOXES * 2, anchors=ANCHORS), head, None)["boxes"].max() == 1
    )
    with pytest.raises(InvalidInput, match=r"deltas: boxes or loc\?.*--key boxes=KEY"):
        read_inputs(archive(boxes=BOXES, loc=BOXES, scores=SCORES, anchors=ANCHORS), head, None)


def test_saved_bfloat16_is_told_to_convert_before_saving(archive):
    with pytest.raises(InvalidInput, match="bfloat16; convert before saving"):
        read_inputs(archive(OUTPUT.astype(ml_dtypes.bfloat16)), YOLO, None)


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
        (lambda file, value: np.save(file, np.array([[value]])), "pickled"),
        (lambda file, value: np.savez(file, output=np.array([[value]])), "pickled"),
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
