"""What the examples share: a YOLOv8 or YOLO11 detector exported to ONNX, run on one picture at a time."""

import numpy as np
import onnxruntime
from PIL import Image

import boxsieve


class YoloModel:
    """Calling it gives the raw output, and `head` tells boxsieve how to read that."""

    def __init__(self, path: str, class_count: int) -> None:
        self._session = onnxruntime.InferenceSession(path)
        self._input = self._session.get_inputs()[0]
        # An export with dynamic axes names its sides and does not fix them.
        size = tuple(side if isinstance(side, int) else 640 for side in self._input.shape[2:])
        self._dtype = np.float16 if self._input.type == "tensor(float16)" else np.float32
        self.head = boxsieve.Head("yolov8", class_count=class_count, input_size=size)

    def __call__(self, photo: Image.Image) -> np.ndarray:
        pixels = np.asarray(self.head.normalize(self.head.prepare(photo)), self._dtype).transpose(2, 0, 1)[
            None
        ]
        return self._session.run(None, {self._input.name: pixels})[0]


def print_detections(found) -> None:
    for box, score, class_id in zip(found.boxes, found.scores, found.classes, strict=True):
        print(f"class {class_id}  score {score:.2f}  box", *(f"{value:.1f}" for value in box))
