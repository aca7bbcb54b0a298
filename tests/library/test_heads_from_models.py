import json
from types import SimpleNamespace

import pytest

from boxsieve import Head, InvalidInput
from tests.onnx_files import write_export

SIZE = {"input_size": (640, 640)}
NAMES = {"names": "{0: 'cat', 1: \"dog's\"}"}
NAMED = SIZE | {"class_count": 2, "class_names": ["cat", "dog's"]}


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
        ([(1, 25200, 85)], {}, Head("yolov5", class_count=80, **SIZE)),
    ],
)
def test_exports_that_settle_their_head(tmp_path, outputs, metadata, expected):
    assert Head.from_onnx(write_export(tmp_path, outputs, metadata)) == expected


@pytest.mark.parametrize(
    ("outputs", "candidates", "given"),
    [
        ([(1, 56, 8400)], ["class_count=52", "keypoint_count=17"], {"class_count": 1}),
        ([(1, 8400, 85)], ["yolox", "yolov5"], {"layout": "yolox"}),
        ([(1, 300, 6)], ["end_to_end", "rows"], {"layout": "rows"}),
        ({"logits": (1, 100, 92), "pred_boxes": (1, 100, 4)}, ["'detr'", "'rtdetr'"], {"layout": "detr"}),
        ([(1, 144, 80, 80), (1, 144, 40, 40)], ["yolov8_raw"], {"layout": "yolov8_raw"}),
        ([(1, 300, 57)], ["end_to_end", "yolov5"], {"layout": "end_to_end", "keypoint_count": 17}),
        ([(1, 1000)], ["no known head"], {"layout": "rows"}),
    ],
)
def test_other_exports_list_the_candidates(tmp_path, outputs, candidates, given):
    path = write_export(tmp_path, outputs)
    with pytest.raises(InvalidInput) as caught:
        Head.from_onnx(path)
    assert [each for each in candidates if each not in str(caught.value)] == []
    assert vars(Head.from_onnx(path, **given)).items() >= (given | SIZE).items()


@pytest.mark.parametrize(
    ("outputs", "metadata", "given", "settled"),
    [
        ({"logits": (1, 9, 92), "pred_boxes": (1, 9, 4)}, {}, {"layout": "detr"}, {"resize": "stretch"}),
        ([(1, 8400, 85)], {}, {"layout": "yolox"}, {"resize": "top_left"}),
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
    with pytest.raises(InvalidInput, match="metadata names"):
        Head.from_onnx(write_export(tmp_path, [(1, 84, 8400)], {"names": "__import__('os')"}))


def test_a_config_as_an_object_a_dict_or_a_file(tmp_path):
    config = {"model_type": "rt_detr", "id2label": {"0": "café"}}
    (tmp_path / "config.json").write_text(json.dumps(config, ensure_ascii=False), "utf-8-sig")
    for given in (config, SimpleNamespace(**config), tmp_path / "config.json"):
        assert Head.from_transformers(given) == Head("rtdetr", resize="stretch", class_names={0: "café"})
    assert Head.from_transformers({"model_type": "detr"}, **SIZE) == Head("detr", resize="stretch", **SIZE)
    with pytest.raises(InvalidInput, match=r"bert.*detr if.*rtdetr if"):
        Head.from_transformers({"model_type": "bert"})
