"""A good request of each kind, for the fuzzer to start from."""

import numpy as np

import boxsieve
from boxsieve.merging.merge import prepare_merge
from boxsieve_protos.inference import messages_pb2 as open_pb
from boxsieve_protos.merges import encode_merge
from boxsieve_protos.operators import encode_parameter
from boxsieve_protos.v1 import postprocess_pb2 as pb
from tests.frames import random_rows, random_yolov8
from tests.fuzz.target import INFER, MERGE, OPERATOR, POSTPROCESS
from tests.server.messages import request, tensor


def _operator(name, arrays, **scalars):
    inputs = [tensor(array, name=key) for key, array in arrays.items()]
    for each, array in zip(inputs, arrays.values(), strict=True):
        each.data_type = pb.DataType.Value(f"DATA_TYPE_{array.dtype.name.upper()}")
    parameters = [encode_parameter(key, value) for key, value in scalars.items()]
    return OPERATOR, pb.RunOperatorRequest(name=name, inputs=inputs, parameters=parameters)


def _newer_heads(rows):
    size, values = {"height": 16, "width": 16}, np.linspace(-3, 3, 112, dtype="f4")
    masked = {"input_size": size, "mask_count": 1, "class_count": 2}
    protos = tensor(values[:4].reshape(1, 1, 2, 2), name="protos")
    anchors = {"anchor_sizes": [{"sides": [4, 6, 8, 9]}]}
    for head, shape in (
        ({"layout": "LAYOUT_YOLOV8_RAW", "bin_count": 2, **masked}, (1, 11, 2, 2)),
        ({"layout": "LAYOUT_YOLOV5_RAW", **anchors, **masked}, (1, 2, 2, 2, 8)),
        ({"layout": "LAYOUT_END_TO_END", "activation": "ACTIVATION_SIGMOID", **masked}, (1, 4, 7)),
    ):
        yield (
            POSTPROCESS,
            request(inputs=[tensor(np.resize(abs(values), shape), name="a"), protos], head=head),
        )
    oriented = {"layout": "LAYOUT_ROWS", "box_format": "BOX_FORMAT_CXCYWHR", "angle_index": 5, "id_index": -1}
    yield POSTPROCESS, request(inputs=[tensor(rows)], head=oriented, options={"overlap": "OVERLAP_PROBIOU"})


def seeds():
    rows = random_rows(1, 4)
    boxes, scores, ids = rows[0, :, :4], rows[0, :, 4], rows[0, :, 5].astype("i4")
    pairs, shape = ids.reshape(2, 2) % 2, ids[:2] * 0 + 2
    scored = [tensor(rows[..., :4], name="boxes"), tensor(rows[..., 4:], name="scores")]
    found = boxsieve.postprocess(rows, "rows")
    table = {"name": "output", "datatype": "FP32", "shape": rows.shape}
    photo = {"input_size": {"height": 640, "width": 640}}
    messages = [
        (POSTPROCESS, request(inputs=[tensor(rows)], model="table")),
        (POSTPROCESS, request(inputs=[tensor(random_yolov8(1, 20)[..., :2])], model="yolo")),
        (POSTPROCESS, request(inputs=scored, model="face")),
        (POSTPROCESS, request(inputs=scored, head={"layout": "LAYOUT_DETR"})),
        (
            POSTPROCESS,
            request(
                inputs=[tensor(rows)],
                head={"layout": "LAYOUT_ROWS", **photo},
                image_sizes=[photo["input_size"]],
            ),
        ),
        (POSTPROCESS, request(inputs=[tensor(rows[:, :1])], row_subset={"rows": bytes(4), "row_count": 9})),
        *_newer_heads(rows),
        _operator("nms", {"boxes": boxes, "scores": scores}, iou_threshold=0.5),
        _operator("batched_nms", {"boxes": boxes, "scores": scores, "idxs": ids}, iou_threshold=0.5),
        _operator("soft_nms", {"boxes": boxes, "scores": scores}, max_output_size=3, soft_nms_sigma=0.5),
        _operator(
            "onnx_nms", {"boxes": boxes[None], "scores": scores[None, None]}, max_output_boxes_per_class=2
        ),
        _operator(
            "combined_nms",
            {"boxes": boxes[None, :, None], "scores": rows[..., 4:]},
            max_output_size_per_class=2,
            max_total_size=3,
        ),
        _operator(
            "box_nms", {"data": rows}, topk=3, coord_start=0, score_index=4, id_index=5, out_format="center"
        ),
        _operator("get_valid_counts", {"data": rows}, score_threshold=0.1, id_index=5, score_index=4),
        _operator(
            "non_max_suppression",
            {"data": rows, "valid_count": shape[:1], "indices": ids[None]},
            top_k=3,
            return_indices=False,
        ),
        _operator("argwhere", {"condition": rows}),
        _operator("sparse_reshape", {"sparse_indices": pairs, "prev_shape": shape, "new_shape": shape}),
        (MERGE, encode_merge(prepare_merge([found, found], [(0, 0), (1, 1)], [1, 2], "fuse"))),
        (
            INFER,
            open_pb.ModelInferRequest(
                model_name="table",
                inputs=[table],
                raw_input_contents=[rows.tobytes()],
                parameters={"classes": {"string_param": "0, 1"}},
            ),
        ),
        (
            INFER,
            open_pb.ModelInferRequest(
                model_name="table",
                inputs=[table | {"contents": {"fp32_contents": rows.ravel()}}],
                outputs=[{"name": "truncated"}],
            ),
        ),
    ]
    return [bytes([choice]) + message.SerializeToString() for choice, message in messages]
