"""Find small objects in a large photo: run the model on overlapping tiles, then merge their detections.

pip install onnxruntime
python examples/tiled_photo.py yolov8n.onnx aerial.jpg --tile 640
"""

import argparse

from yolo_model import YoloModel, print_detections

import boxsieve

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("model", help="a YOLOv8 or YOLO11 detector, exported without NMS")
parser.add_argument("photo")
parser.add_argument("--tile", type=int, default=640, help="a tile's side in photo pixels")
parser.add_argument("--class-count", type=int, default=80)
arguments = parser.parse_args()

model = YoloModel(arguments.model, arguments.class_count)
photo = boxsieve.open_photo(arguments.photo)
width, height = min(arguments.tile, photo.width), min(arguments.tile, photo.height)


def starts(length: int, tile: int) -> list[int]:
    """Tiles overlap by a fifth or more, and the last one ends at the photo's edge."""
    return [*range(0, length - tile, tile - tile // 5), length - tile]


offsets = [(x, y) for y in starts(photo.height, height) for x in starts(photo.width, width)]
tiles = (photo.crop((x, y, x + width, y + height)) for x, y in offsets)
parts = [boxsieve.postprocess(model(tile), model.head, image_sizes=[(height, width)]) for tile in tiles]

# A box that a tile's edge cut lies inside the whole one: their IoU may be low, but their IoS is high.
found = boxsieve.merge(parts, offsets=offsets, method="enclose", overlap="ios")
print_detections(found[0])
