"""Detect objects in a photo with your own ONNX model, in this process.

pip install onnxruntime
python examples/onnx_photo.py yolov8n.onnx examples/sample/coffee.jpg
"""

import argparse

from yolo_model import YoloModel, print_detections

import boxsieve

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("model", help="a YOLOv8 or YOLO11 detector, exported without NMS")
parser.add_argument("photo")
parser.add_argument("--class-count", type=int, default=80)
arguments = parser.parse_args()

model = YoloModel(arguments.model, arguments.class_count)
photo = boxsieve.open_photo(arguments.photo)
found = boxsieve.postprocess(model(photo), model.head, image_sizes=[(photo.height, photo.width)])
print_detections(found[0])
