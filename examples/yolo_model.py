"""What the examples share: a YOLOv8 or YOLO11 detector exported to ONNX, run on one picture at a time."""

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

import boxsieve


class YoloModel:
    """Calling it gives the raw output, and `head` tells boxsieve how to read that."""

    def __init__(self, path: str, class_count: int) -> None:
        self._session = onnxruntime.InferenceSession(path)
        self._input = self._session.get_inputs()[0]
        # An export with dynamic axes names its sides and does not fix them.
        self._size = tuple(side if isinstance(side, int) else 640 for side in self._input.shape[2:])
        self._dtype = np.float16 if self._input.type == "tensor(float16)" else np.float32
        self.head = boxsieve.Head("yolov8", class_count=class_count, input_size=self._size)

    def __call__(self, photo: Image.Image) -> np.ndarray:
        pixels = np.asarray(letterbox(photo, *self._size), self._dtype).transpose(2, 0, 1)[None] / 255
        return self._session.run(None, {self._input.name: pixels})[0]


def letterbox(photo: Image.Image, height: int, width: int) -> Image.Image:
    """Fit and centre the photo as ultralytics does, which is the resize that `image_sizes` undoes."""
    gain = min(height / photo.height, width / photo.width)
    size = max(1, round(photo.width * gain)), max(1, round(photo.height * gain))
    canvas = Image.new("RGB", (width, height), (114, 114, 114))
    canvas.paste(photo.resize(size, Image.BILINEAR), ((width - size[0]) // 2, (height - size[1]) // 2))
    return canvas


def open_photo(path: str) -> Image.Image:
    return ImageOps.exif_transpose(Image.open(path)).convert("RGB")


def print_detections(found) -> None:
    for box, score, class_id in zip(found.boxes, found.scores, found.classes, strict=True):
        print(f"class {class_id}  score {score:.2f}  box", *(f"{value:.1f}" for value in box))
