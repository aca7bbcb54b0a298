"""Other libraries' greedy NMS on the CPU. Each gets its input in the form that it wants beforehand."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import cv2
import lsnms
import numpy as np
import onnx
import onnxruntime
import powerboxes
import torch
import torchvision

from benchmarks.checks import same_items
from benchmarks.harness import Call, Contender
from benchmarks.scenes import IOU_THRESHOLD, Scene

TORCHVISION, ONNX_RUNTIME = "torchvision", "ONNX Runtime"
_OWN_ROUNDING = "it rounds IoU in its own way"


def nms_peers(scene: Scene, expected: np.ndarray) -> dict[str, Contender]:
    boxes, scores = scene
    wide_scores = scores.astype(np.float64)
    corner_and_size = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(np.float64)
    feed = {
        "boxes": boxes[None],
        "scores": scores[None, None],
        "limit": np.array([len(boxes)]),
        "iou": np.array([IOU_THRESHOLD], np.float32),
    }

    def peer(
        name: str, call: Call, excuse: str = _OWN_ROUNDING, read: Callable[[Any], Any] = np.ravel
    ) -> Contender:
        def check(answer: Any) -> str:
            return same_items(expected.tolist(), read(answer).tolist(), excuse)

        return Contender(name, call, check, may_run_once=True)

    peers = (
        peer(TORCHVISION, partial(torchvision.ops.nms, *map(torch.from_numpy, scene), IOU_THRESHOLD), ""),
        peer(ONNX_RUNTIME, partial(_onnx_session().run, ["kept"], feed), read=lambda answer: answer[0][:, 2]),
        peer("OpenCV", partial(cv2.dnn.NMSBoxes, corner_and_size, scores, 0, IOU_THRESHOLD)),
        peer("powerboxes", partial(powerboxes.nms, boxes, wide_scores, IOU_THRESHOLD, 0)),
        peer("powerboxes R-tree", partial(powerboxes.rtree_nms, boxes, wide_scores, IOU_THRESHOLD, 0)),
        peer("lsnms", partial(lsnms.nms, boxes, scores, IOU_THRESHOLD)),
    )
    _warm_up()
    return {contender.name: contender for contender in peers}


@cache
def _warm_up() -> None:
    cv2.setNumThreads(1)
    lsnms.nms(np.array([[0, 0, 1, 1]] * 2, np.float32), np.ones(2, np.float32))


@cache
def _onnx_session() -> onnxruntime.InferenceSession:
    helper, real, whole = onnx.helper, onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
    types = {"boxes": real, "scores": real, "limit": whole, "iou": real}
    graph = helper.make_graph(
        [helper.make_node("NonMaxSuppression", list(types), ["kept"])],
        "nms",
        [helper.make_tensor_value_info(name, kind, None) for name, kind in types.items()],
        [helper.make_tensor_value_info("kept", whole, None)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=7)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
