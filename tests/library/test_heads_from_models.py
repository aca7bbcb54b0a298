import json
import re
from ast import literal_eval
from types import SimpleNamespace

import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput
from tests import dense_models
from tests.onnx_files import write_export

SIZE = {"input_size": (640, 640)}
NAMES = {"names": "{0: 'cat', 1: \"dog's\"}"}
NAMED = SIZE | {"class_count": 2, "class_names": ["cat", "dog's"]}
COCO = SIZE | {"class_count": 80, "class_names": [f"thing {label}" for label in range(80)]}
DETECTOR = {"task": "detect", "names": str(dict(enumerate(COCO["class_names"])))}
OLDER_RTDETR = DETECTOR | {"description": "Ultralytics rtdetr-l model trained on coco.yaml"}


@pytest.mark.parametrize(
    ("outputs", "metadata", "expected"),
    [
        ([(1, 6, 8400)], NAMES | {"task": "detect"}, Head("yolov8", **NAMED)),
        ([(1, 7, 8400)], NAMES | {"task": "obb"}, Head("yolov8", box_format="cxcywhr", **NAMED)),
        (
            [(1, 16, 8400)],
            NAMES | {"task": "pose", "kpt_shape": "[5, 2]"},
            Head("yolov8", keypoint_count=5, keypoint_dims=2, **NAMED),
        ),
        (
            [(1, 38, 8400), (1, 32, 160, 160)],
            NAMES | {"task": "segment"},
            Head("yolov8", mask_count=32, **NAMED),
        ),
        ([(1, 300, 6)], NAMES | {"task": "detect", "end2end": "True"}, Head("end_to_end", **NAMED)),
        ([(1, 66, 8400)], NAMES | {"task": "detect"}, Head("yolov8_raw", **NAMED)),
        ([(1, 25200, 7)], NAMES, Head("yolov5", **NAMED)),
        ([("batch", 84, 8400)], {}, Head("yolov8", class_count=80, **SIZE)),
        ([(1, 8400, 84)], {}, Head("yolov8", class_count=80, channels_last=True, **SIZE)),
        ([(1, 25200, 85)], {}, Head("yolov5", class_count=80, **SIZE)),
        ([(1, 102000, 85)], {"stride": "32"}, Head("yolov5", class_count=80, **SIZE)),
        (
            [(1, 25200, 6)],
            {"stride": "32", "names": "['cat']"},
            Head("yolov5", class_count=1, class_names=["cat"], **SIZE),
        ),
        ([(1, 8400, 6)], DETECTOR, Head("rows", **COCO)),
        ([(1, 300, 6)], DETECTOR | {"description": "Ultralytics YOLOv10n model"}, Head("end_to_end", **COCO)),
        (
            [(1, 84, 8400)],
            DETECTOR | {"description": "Ultralytics YOLOv8n model trained on rt-detr-bench/data.yaml"},
            Head("yolov8", **COCO),
        ),
        ([(1, 300, 84)], OLDER_RTDETR, Head("rtdetr", activation="none", **COCO)),
        ([(n, k) for k in (1, 4, 10) for n in (12800, 3200, 800)], {}, Head("scrfd", **SIZE)),
    ],
)
def test_exports_that_settle_their_head(tmp_path, outputs, metadata, expected):
    assert Head.from_onnx(write_export(tmp_path, outputs, metadata)) == expected


@pytest.mark.parametrize("family", ["yunet", "retinaface", "centerface", "blazeface"])
def test_a_dense_family_is_known_by_its_outputs(tmp_path, family):
    outputs, head, _ = dense_models.call_of(family)
    shapes = {name: array.shape for name, array in outputs.items()}
    assert Head.from_onnx(write_export(tmp_path, shapes, image=(1, 3, *head.input_size))) == head


@pytest.mark.parametrize(
    ("outputs", "metadata", "layouts"),
    [
        ([(1, 56, 8400)], {}, ["yolov8", "yolov8", "yolov8"]),
        ([(1, 8400, 85)], {}, ["yolov5", "yolox"]),
        ([(1, 300, 6)], {}, ["end_to_end", "rows", "yolov5", "yolov8"]),
        ([(1, 300, 38), (1, 32, 160, 160)], {}, ["end_to_end", "rows", "yolov5"]),
        ([(1, 25200, 6)], {}, ["end_to_end", "rows", "yolov5"]),
        ([(1, 8400, 6)], NAMES | {"task": "detect"}, ["yolov8", "rows"]),
        ([(1, 300, 84)], DETECTOR, ["yolov8", "rtdetr"]),
        ([(1, 300, 6)], OLDER_RTDETR | NAMES, ["end_to_end", "rtdetr"]),
        ({"logits": (1, 100, 92), "pred_boxes": (1, 100, 4)}, {}, ["detr", "rtdetr"]),
        ([(1, 4420, 2), (1, 4420, 4)], {}, ["boxes_scores", "detr", "rtdetr"]),
    ],
)
def test_other_exports_ask_and_each_answer_reads_the_outputs(tmp_path, outputs, metadata, layouts):
    path = write_export(tmp_path, outputs, metadata)
    with pytest.raises(InvalidInput) as caught:
        Head.from_onnx(path)
    answers = [
        {name: literal_eval(value) for name, value in re.findall(r'(\w+)=("?\w+"?)', answer)}
        for answer in caught.value.cure.split("; or ")
    ]
    assert [answer["layout"] for answer in answers] == layouts
    arrays = [np.zeros(shape, "f4") for shape in (outputs.values() if isinstance(outputs, dict) else outputs)]
    for answer in answers:
        head = Head.from_onnx(path, **answer)
        assert vars(head).items() >= (answer | SIZE).items()
        assert len(boxsieve.postprocess(arrays, head)) == 1


def test_outputs_that_tell_no_family_ask_for_the_layout(tmp_path):
    path = write_export(tmp_path, [(1, 144, 80, 80), (1, 144, 40, 40), (1, 144, 20, 20)])
    with pytest.raises(InvalidInput, match="set layout"):
        Head.from_onnx(path)
    assert Head.from_onnx(path, layout="yolov8_raw") == Head("yolov8_raw", **SIZE)


@pytest.mark.parametrize(
    ("output", "image"), [((1, 8400, 85), (1, 3, 640, 640)), (("b", "n", 85), ("b", 3, "h", "w"))]
)
def test_padding_that_the_file_does_not_tell_is_asked_for_with_photos(tmp_path, output, image):
    path, rows = write_export(tmp_path, [output], image=image), np.zeros((1, 8400, 85), "f4")
    rows[0, 0, :6] = 240, 320, 160, 120, 0.9, 1
    with pytest.raises(InvalidInput, match="resize"):
        Head.from_onnx(path)
    head = Head.from_onnx(path, layout="yolov5", **SIZE)
    assert boxsieve.postprocess(rows, head)[0].boxes.tolist() == [[160, 260, 320, 380]]
    with pytest.raises(InvalidInput, match='resize="top_left"'):
        boxsieve.postprocess(rows, head, image_sizes=[(600, 800)])
    head = Head.from_onnx(path, layout="yolov5", resize="top_left", **SIZE)
    assert boxsieve.postprocess(rows, head, image_sizes=[(600, 800)])[0].boxes.tolist() == [
        [200, 325, 400, 475]
    ]


def test_an_older_rtdetr_has_boxes_and_then_probabilities(tmp_path):
    rows = np.zeros((1, 300, 84), "f4")
    rows[0, :2, :4], rows[0, :2, 4 + 41] = (0.25, 0.25, 0.2, 0.2), (0.75, 0.5)
    head = Head.from_onnx(write_export(tmp_path, [rows.shape], OLDER_RTDETR))
    [found] = boxsieve.postprocess(rows, head, image_sizes=[(1080, 1920)])
    assert (found.classes.tolist(), found.scores.tolist()) == ([41, 41], [0.75, 0.5])
    np.testing.assert_allclose(found.boxes, [[288, 162, 672, 378]] * 2, atol=1e-3)


@pytest.mark.parametrize(
    ("outputs", "metadata", "given", "settled"),
    [
        ([(1, 56, 8400)], {}, {"keypoint_count": 17}, {"class_count": 1}),
        ([(1, 7, 8400)], {}, {"class_names": ("a", "b", "c")}, {"class_count": 3}),
        ([(1, 300, 57)], {}, {"layout": "end_to_end", "keypoint_count": 17}, {"extra_count": 0}),
        ([(1, 300, 7)], {}, {"layout": "end_to_end"}, {"extra_count": 0}),
        ([(1, 7, 8400)], NAMES | {"task": "obb"}, {"layout": "yolov8"}, {"box_format": "cxcywhr"}),
        (
            [(1, 300, 6)],
            {"task": "detect", "head": "RTDETRDecoder"},
            {"resize": "letterbox"},
            {"normalized": True},
        ),
    ],
)
def test_what_is_given_wins_and_loses_nothing_that_the_file_settles(
    tmp_path, outputs, metadata, given, settled
):
    assert (
        vars(Head.from_onnx(write_export(tmp_path, outputs, metadata), **given)).items()
        >= (given | settled).items()
    )


def test_a_dynamic_input_has_no_size(tmp_path):
    path = write_export(tmp_path, [(1, 6, "n")], NAMES | {"task": "detect"}, image=(1, 3, "h", "w"))
    assert Head.from_onnx(path).input_size is None


def test_files_that_are_no_export(tmp_path):
    (tmp_path / "text.onnx").write_text("version https://git-lfs")
    for path in (tmp_path / "text.onnx", tmp_path / "absent.onnx"):
        with pytest.raises(InvalidInput, match="cannot be read as an ONNX model"):
            Head.from_onnx(path)
    with pytest.raises(InvalidInput, match="class_count must be an integer"):
        Head.from_onnx(write_export(tmp_path, [(1, 84, 8400)], DETECTOR), class_count="many")
    with pytest.raises(InvalidInput, match="metadata names"):
        Head.from_onnx(write_export(tmp_path, [(1, 84, 8400)], {"names": "__import__('os')"}))


def test_a_config_as_an_object_a_dict_or_a_file(tmp_path):
    config = {"model_type": "rt_detr", "id2label": {"0": "café"}}
    (tmp_path / "config.json").write_text(json.dumps(config, ensure_ascii=False), "utf-8-sig")
    for given in (config, SimpleNamespace(**config), tmp_path / "config.json"):
        assert Head.from_transformers(given) == Head("rtdetr", resize="stretch", class_names={0: "café"})
    assert Head.from_transformers({"model_type": "detr"}, **SIZE) == Head("detr", resize="stretch", **SIZE)
    with pytest.raises(InvalidInput, match=r'bert.*layout="detr" if.*layout="rtdetr" if'):
        Head.from_transformers({"model_type": "bert"})
    assert Head.from_transformers({"model_type": "bert"}, layout="detr") == Head("detr", resize="unknown")


@pytest.mark.parametrize(
    ("model_type", "box"), [("owlv2", [400, 200, 600, 300]), ("owlvit", [400, 100, 600, 150])]
)
def test_an_owl_takes_a_boxs_best_query_and_owlv2_is_padded_to_a_square(model_type, box):
    head = Head.from_transformers({"model_type": model_type, "id2label": {"0": "LABEL_0", "1": "LABEL_1"}})
    outputs = {"pred_boxes": np.float32([[[0.5, 0.25, 0.2, 0.1]]]), "logits": np.float32([[[-6, 2, 3]]])}
    [found] = boxsieve.postprocess(outputs, head, image_sizes=[(500, 1000)])
    assert found.classes.tolist() == [2]
    np.testing.assert_allclose(found.boxes, [box], atol=1e-3)
