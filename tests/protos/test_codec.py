from dataclasses import fields

import ml_dtypes
import numpy as np
import pytest

from boxsieve import Head, InvalidInput, Options
from boxsieve.heads.fields import ACTIVATIONS, BOX_FORMATS, RESIZES
from boxsieve.heads.table import LAYOUTS
from boxsieve.planning.options import METHODS, OVERLAPS
from boxsieve_protos.detections import decode_detections, serialize_detections
from boxsieve_protos.heads import decode_head, encode_head
from boxsieve_protos.options import decode_options, encode_options
from boxsieve_protos.tensors import decode_tensor, serialize_with
from boxsieve_protos.v1 import postprocess_pb2 as pb
from tests import reference
from tests.compare import assert_identical, assert_same_bits
from tests.frames import random_rows

HEADS = [
    *(Head(layout, input_size=(32, 64)) for layout in LAYOUTS if layout not in ("yolov5_raw", "dense")),
    Head("yunet", input_size=(32, 64), cell_offset=0, coding="size", unit="pixel", anchors_per_cell=2),
    Head("scrfd", input_size=(32, 64), anchors_per_cell=[1, 2, 3], score_rule="sqrt", keypoint_origin="box"),
    Head("yolov8", extra_count=3),
    Head(
        "yolov5_raw", input_size=(32, 64), anchor_sizes=[[(1, 2), (3, 4.5)], [5, 6, 7, 8]], channels_last=True
    ),
    Head("yolov8_raw", input_size=(32, 64), bin_count=1, mask_count=3, class_names=["cat", "", "犬"]),
    Head("yolov5", keypoint_count=2, keypoint_dims=2, keypoints_normalized=False, extras_first=True),
    Head("rows", box_format="cxcywhr", angle_index=0, class_names={7: "cat"}),
    *(Head("rows", box_format=name) for name in BOX_FORMATS),
    *(Head("yolov8", activation=name) for name in ACTIVATIONS),
    *(Head("yolov8", resize=name) for name in RESIZES),
    Head("yolov8", class_count=1, keypoint_count=17, normalized=False, scale=0.1, zero_point=0),
    Head("yolox", input_size=(64, 64), strides=(8, 64)),
    Head(
        "boxes_scores", background_class=0, variances=(0.1, 0.2), scale={"boxes": 2}, zero_point={"boxes": -3}
    ),
    Head("rows", coord_start=2, score_index=0, id_index=-1),
]
OPTIONS = [
    Options(trust_objectness=True, masks=False),
    Options(score_threshold=-np.inf, iou_threshold=0, max_detections=0, classes=[]),
    Options(score_threshold=[0.1], iou_threshold=[0.2, 0.3], max_detections=None, classes=[3, 1]),
    Options(max_per_class=0, max_candidates=7, multi_label=True, class_agnostic=True, sigma=0.1),
    *(Options(method=name) for name in METHODS),
    *(Options(overlap=name) for name in OVERLAPS),
]


@pytest.mark.parametrize(("examples", "plain"), [(HEADS, Head("yolov8")), (OPTIONS, Options())])
def test_the_examples_vary_every_field(examples, plain):
    for field in fields(plain):
        assert any(getattr(each, field.name) != getattr(plain, field.name) for each in examples), field.name


@pytest.mark.parametrize("head", HEADS)
def test_a_head_survives_the_wire(head):
    assert decode_head(pb.Head.FromString(encode_head(head).SerializeToString())) == head


@pytest.mark.parametrize("options", [Options(), *OPTIONS])
def test_whole_options_replace_any_others(options):
    message = pb.Options.FromString(encode_options(options).SerializeToString())
    assert all(decode_options(message, base) == options for base in OPTIONS)


def test_chosen_options_leave_the_others_alone():
    message = encode_options(Options(max_detections=None), ["max_detections", "classes"])
    base = Options(score_threshold=0.9, classes=[1], max_detections=3)
    assert decode_options(message, base) == Options(score_threshold=0.9, max_detections=None)


@pytest.mark.parametrize(
    "dtype", [*"?bBhHiIqQefd", ml_dtypes.bfloat16], ids=lambda dtype: np.dtype(dtype).name
)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3), (130, 130)])
def test_a_joined_tensor_is_what_protobuf_would_write(dtype, shape):
    array = np.random.default_rng(0).integers(0, 3, shape[::-1]).astype(dtype).T
    body = serialize_with(b"", pb.PostprocessRequest.INPUTS_FIELD_NUMBER, [("x", array)])
    request = pb.PostprocessRequest.FromString(body)
    assert request.SerializeToString() == body
    assert_same_bits(decode_tensor(request.inputs[0]), np.asarray(array))


def test_any_nonzero_byte_is_exactly_true():
    tensor = pb.Tensor(data_type=pb.DATA_TYPE_BOOL, shape=[3], data=b"\0\1\xfe")
    assert decode_tensor(tensor).tobytes() == b"\0\1\1"


@pytest.mark.parametrize("limit", [None, 0, 3, 300])
@pytest.mark.parametrize("image_count", [0, 1, 3])
def test_detections_survive_the_wire_without_their_padding(limit, image_count):
    rows = random_rows(image_count, 40)
    rows[1:2, :, 4] = 0
    found = reference.postprocess(rows, "rows", max_detections=limit)
    message = pb.Detections.FromString(serialized := b"".join(serialize_detections(found, limit)))
    assert serialized == message.SerializeToString()
    assert len(message.boxes) == 16 * found.counts.sum()
    assert_identical(decode_detections(message), found)


def test_an_array_that_the_wire_cannot_carry_is_refused():
    with pytest.raises(InvalidInput, match=r"'x' must have one of the dtypes float32.*got complex64"):
        serialize_with(b"", 1, [("x", np.zeros(2, np.complex64))])
