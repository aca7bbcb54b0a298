"""Draw a segmentation model's masks. Without --model it draws a stored output, on a blank photo.

python examples/masks.py masks.jpg
python examples/masks.py masks.jpg --model yolo11n-seg.onnx --photo street.jpg  # needs onnxruntime
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import boxsieve

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("picture", help="where to save the drawing")
parser.add_argument("--model", help="an ultralytics segmentation model, exported to ONNX")
parser.add_argument("--photo", default=Path(__file__).parent / "sample" / "coffee.jpg", help="for that model")
arguments = parser.parse_args()

if arguments.model:
    import onnxruntime

    head, photo = boxsieve.Head.from_onnx(arguments.model), boxsieve.open_photo(arguments.photo)
    pixels = head.normalize(head.prepare(photo)).transpose(2, 0, 1)[None]
    outputs = onnxruntime.InferenceSession(arguments.model).run(None, {"images": pixels})
else:
    stored, names = np.load(Path(__file__).parent / "sample" / "bus_yolov8n_seg.npz"), ("output", "protos")
    outputs, photo = [stored[name] for name in names], Image.new("RGB", (810, 1080), "dimgray")
    head = boxsieve.Head(  # An int8 TFLite export.
        "yolov8",
        input_size=(320, 320),
        mask_count=32,
        class_names="coco",
        normalized=True,
        channels_last=True,
        scale={name: stored[f"{name}_scale"] for name in names},
        zero_point={name: stored[f"{name}_zero_point"] for name in names},
    )

(found,) = boxsieve.postprocess(outputs, head, image_sizes=[(photo.height, photo.width)])
print(found)
print("pixels in each mask:", np.asarray(found.masks).sum(axis=(1, 2)))
found.draw(photo).save(arguments.picture)
