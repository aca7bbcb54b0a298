"""Compile a network and its post-processing as one graph. The network here only replays a stored output.

pip install torch
python examples/compiled_model.py
"""

from pathlib import Path

import numpy as np
import torch

import boxsieve
import boxsieve.torch


class Detector(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network, self.head = network, boxsieve.Head("yolov8", class_names="coco")

    def forward(self, images: torch.Tensor) -> boxsieve.Detections:
        return boxsieve.torch.postprocess(self.network(images), self.head, score_threshold=0.3)


device = "cuda" if torch.cuda.is_available() else "cpu"
output = np.load(Path(__file__).parent / "sample" / "coffee_yolov8n.npz")["output"]
detector = torch.compile(Detector(torch.nn.Identity()), fullgraph=True)
found = detector(torch.tensor(output, device=device))
print(found)
print("the boxes are a", type(found.boxes).__name__, "on", found.boxes.device)
