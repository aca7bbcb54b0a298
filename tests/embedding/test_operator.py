"""`boxsieve.onnx.append`, `boxsieve export`, and the operator in ONNX Runtime."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import boxsieve
import boxsieve.onnx
from boxsieve import Head, InvalidInput
from boxsieve_client.cli import main
from tests import dense_models
from tests.compare import assert_identical
from tests.embedding.calling import Program
from tests.embedding.cases import CASES, case
from tests.embedding.models import passing_on, run, session_of, through_onnx
from tests.library.problems import DTYPES, LAYOUTS, random_problem
from tests.real_tensors import BY_NAME, MODELS, SETTINGS, load

FRAMES = load("yolov8n_640")["output"]

WITHOUT_BOXSIEVE = """
import glob, sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.register_custom_ops_library("./copy.so")
for path in glob.glob("*.onnx"):
    session = onnxruntime.InferenceSession(path, options)
    values = session.run(None, dict(numpy.load(path + ".fed.npz")))
    numpy.savez(path + ".found", **{each.name: value for each, value in zip(session.get_outputs(), values)})
assert "boxsieve" not in sys.modules
"""


def test_a_process_without_boxsieve_gets_the_librarys_bits_for_every_real_tensor(tmp_path):
    shutil.copy(boxsieve.onnx.library_path(), tmp_path / "copy.so")
    calls = {
        f"{model}-{setting}": (model.inputs(), model.head, model.options(setting), model.image_sizes())
        for model in MODELS
        for setting in SETTINGS
    }
    calls |= {family: (*dense_models.call_of(family), [(480, 640)]) for family in dense_models.FAMILIES}
    queries = {name: load("rtdetr_untrained")[name] for name in ("logits", "pred_boxes")}
    calls["rtdetr"] = queries, "rtdetr", boxsieve.Options(score_threshold=0.001), [(400, 600)]
    for name, (inputs, head, options, sizes) in calls.items():
        detector, feeds = passing_on(inputs)
        onnx.save(boxsieve.onnx.append(detector, head, options, image_sizes=True), tmp_path / f"{name}.onnx")
        np.savez(tmp_path / f"{name}.onnx.fed.npz", **feeds, image_sizes=np.int32(sizes))
    subprocess.run([sys.executable, "-c", WITHOUT_BOXSIEVE], cwd=tmp_path, check=True)
    for name, (*call, sizes) in calls.items():
        with np.load(tmp_path / f"{name}.onnx.found.npz") as found:
            assert_identical(SimpleNamespace(**found), boxsieve.postprocess(*call, image_sizes=sizes))
            assert found["counts"].any()
        (tmp_path / f"{name}.onnx.fed.npz").unlink()  # They are large.


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_layout_and_type(dtype):
    for layout in LAYOUTS:
        problem = random_problem(layout, 9, dtype)
        assert_identical(problem.run(through_onnx), problem.run(boxsieve.postprocess))


@pytest.mark.parametrize("name", CASES)
def test_maps_and_dense_heads(name):
    inputs, head, sizes = case(name)
    assert_identical(
        through_onnx(inputs, head, image_sizes=sizes), boxsieve.postprocess(inputs, head, image_sizes=sizes)
    )


@pytest.mark.parametrize("limit", [300, None])
def test_the_batch_and_the_rows_are_free_on_several_threads(limit):
    detector, _ = passing_on(FRAMES, [3, 8400])
    before = detector.SerializeToString()
    model = boxsieve.onnx.append(detector, "yolov8", max_detections=limit)
    assert detector.SerializeToString() == before
    onnx.checker.check_model(model, full_check=True)
    session = session_of(model, thread_count=2)
    assert session.get_outputs()[4].shape == ["free_3", limit or "detections", 4]
    for frames in (FRAMES, FRAMES[:1, :, -500:], FRAMES[:, :, :0], FRAMES[:0]):
        found = run(session, {"fed_output0": frames})
        assert_identical(found, boxsieve.postprocess(frames, "yolov8", max_detections=limit))


POOLING = """
<ir_version: 8, opset_import: ["": 17]>
pooling (float[batch, 7, height, width] images) => (float[batch, c, h, w] fine, float[batch, c, i, j] boxes)
<bool yes = {1}>
{
    fine = MaxPool<kernel_shape = [8, 8], strides = [8, 8]>(images)
    scores = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(fine)
    boxes = If(yes) <then_branch = a () => (float[] b) { b = Identity(scores) },
                     else_branch = c () => (float[] d) { d = Neg(scores) }>
}
""".replace("float[] ", "float[?, ?, ?, ?] ")


def test_a_model_that_hides_its_shapes_and_uses_our_names():
    detector, head = (
        onnx.parser.parse_model(POOLING),
        Head("yolov8_raw", input_size=(32, 48), class_count=3, bin_count=1),
    )
    feeds = {"images": np.random.default_rng(0).normal(size=(2, 7, 32, 48)).astype("f4")}
    expected = boxsieve.postprocess(session_of(detector).run(None, feeds), head)
    assert expected.counts.all()
    assert_identical(run(session_of(boxsieve.onnx.append(detector, head)), feeds), expected)


def test_outputs_can_be_chosen_and_anchors_added():
    face = BY_NAME["ssd_face_640x480_raw"]
    stored = load(face.file)
    detector, feeds = passing_on({name: stored[name] for name in ("boxes", "deltas", "logits")}, [17640])
    outputs = {"boxes": "deltas", "scores": "logits", "anchors": stored["anchors"]}
    model = boxsieve.onnx.append(detector, face.head, outputs=outputs)
    assert len(model.graph.node) == 3
    with pytest.raises(InvalidInput, match="must be one of boxes, deltas, logits"):
        boxsieve.onnx.append(detector, face.head, outputs=outputs | {"scores": "conf"})
    assert_identical(run(session_of(model), feeds), boxsieve.postprocess(face.inputs(), face.head))


def test_masks_are_refused_and_their_coefficients_offered():
    stored = load("yolov8n_seg_320_int8")
    inputs = [stored["output"], stored["protos"]]
    scaling = {"scale": float(stored["output_scale"]), "zero_point": int(stored["output_zero_point"])}
    head = Head(
        "yolov8", mask_count=32, channels_last=True, normalized=True, input_size=(320, 320), **scaling
    )
    with pytest.raises(InvalidInput, match="cannot draw masks; set masks=False"):
        through_onnx(inputs, head)
    found = through_onnx(inputs, head, masks=False)
    assert found.extras.shape == (3, 300, 32)
    assert_identical(found, boxsieve.postprocess(inputs, head, masks=False))


def test_faults_reach_the_caller_as_messages():
    detector, feeds = passing_on(FRAMES)
    model = boxsieve.onnx.append(detector, "yolov8")
    with pytest.raises(InvalidInput, match="already ends in boxsieve"):
        boxsieve.onnx.append(model, "yolov8")
    with pytest.raises(Exception, match=r'image 0 contradicts the head .* set activation="sigmoid"'):
        run(session_of(model), {"fed_output0": FRAMES * 20})
    (program,) = model.graph.node[-1].attribute
    program.s = program.s.replace(b'"max_detections": 300', b'"max_detections": 2000000000')
    with pytest.raises(Exception, match="the result would be too large"):
        run(session_of(model), feeds)
    program.s = program.s[:-9]
    with pytest.raises(Exception, match="not valid JSON"):
        session_of(model)


def test_the_command_writes_a_model_or_a_program(tmp_path, capsys):
    def export(*arguments):
        with pytest.raises(SystemExit) as end:
            main(["export", *map(str, arguments)])
        return end.value.code

    detector, feeds = passing_on(FRAMES)
    onnx.save(detector, source := tmp_path / "in.onnx")
    flags = ["--head", "yolov8", "--input-size", "640", "--score-threshold", "0.5", "--image-sizes"]
    sizes = BY_NAME["yolov8n_640"].image_sizes()
    head = Head("yolov8", input_size=(640, 640))
    expected = boxsieve.postprocess(FRAMES, head, score_threshold=0.5, image_sizes=sizes)

    assert export(source, tmp_path / "out.onnx", *flags) == 0
    assert boxsieve.onnx.library_path() in capsys.readouterr().out
    assert_identical(run(session_of(onnx.load(tmp_path / "out.onnx")), feeds, sizes), expected)
    assert export(source, tmp_path / "out.json", *flags) == 0
    program = Program((tmp_path / "out.json").read_text())
    assert_identical(program.run([FRAMES, np.int32(sizes)], program.room(3, 300)), expected)
    assert export(source, source, *flags) == 2
    assert "would overwrite" in capsys.readouterr().err
