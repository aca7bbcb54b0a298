"""Run a model on each frame of a video, and stream its output to a boxsieve server.

pip install onnxruntime opencv-python-headless
boxsieve-server &
python examples/video_stream.py yolov8n.onnx street.mp4
"""

import argparse

import cv2
from PIL import Image
from yolo_model import YoloModel, print_detections

from boxsieve_client import Client, Frame

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("model", help="a YOLOv8 or YOLO11 detector, exported without NMS")
parser.add_argument("video", help="a file or a stream's URL")
parser.add_argument("--server", default="localhost:50051")
parser.add_argument("--class-count", type=int, default=80)
arguments = parser.parse_args()

model = YoloModel(arguments.model, arguments.class_count)
video = cv2.VideoCapture(arguments.video)
if not video.isOpened():
    parser.error(f"cannot open the video {arguments.video!r}")


def frames():
    while (pixels := video.read()[1]) is not None:
        photo = Image.fromarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
        yield Frame(model(photo), image_sizes=[(photo.height, photo.width)])


# The model works on the next frame while the server answers this one. Answers keep the frames' order.
with Client(arguments.server) as client:
    for number, found in enumerate(client.stream(frames(), model.head)):
        print(f"frame {number}")
        print_detections(found[0])
