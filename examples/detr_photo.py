"""Detect objects with Hugging Face's DETR, from a photo to a picture.

pip install torch torchvision transformers timm
python examples/detr_photo.py examples/sample/coffee.jpg detr.jpg
"""

import argparse

import torch
from transformers import AutoImageProcessor, AutoModelForObjectDetection

import boxsieve

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("photo")
parser.add_argument("picture", help="where to save the drawing")
parser.add_argument("--model", default="facebook/detr-resnet-50", help="a name on the hub, or a folder")
arguments = parser.parse_args()

photo = boxsieve.open_photo(arguments.photo)
processor = AutoImageProcessor.from_pretrained(arguments.model)
model = AutoModelForObjectDetection.from_pretrained(arguments.model)
with torch.inference_mode():
    outputs = model(**processor(photo, return_tensors="pt"))

head = boxsieve.Head.from_transformers(model.config)
(found,) = boxsieve.postprocess(outputs, head, score_threshold=0.9, image_sizes=[(photo.height, photo.width)])
print(found)
found.draw(photo).save(arguments.picture)
