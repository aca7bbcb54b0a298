"""ultralytics' architectures without weights. Their last layers give seeded noise, so that they find things."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from ultralytics import YOLO

PHOTO = np.asarray(Image.open(Path(__file__).parents[2] / "examples" / "sample" / "coffee.jpg"))


def _noise(seed, mean, cell_side, module, inputs, output):
    images, channels, height, width = output.shape
    shape = images, channels, height // cell_side, width // cell_side
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(seed)) + mean
    return torch.nn.functional.interpolate(noise, (height, width), mode="bilinear") + 0 * output


def noisy_model(name):
    model = YOLO(f"{name}.yaml")
    head = model.model.model[-1]
    means = {"cv2": 2 if head.reg_max == 1 else 0, "cv3": -4.5 if head.nc > 20 else -4 if head.nc > 1 else -3}
    for seed, (path, module) in enumerate(head.named_modules()):
        branch = path.removeprefix("one2one_").partition(".")[0]
        if path == "proto":
            module.register_forward_hook(partial(_noise, seed, 0, 8))
        elif type(module) is torch.nn.Conv2d and branch not in ("dfl", "proto") and not path.endswith("conv"):
            module.register_forward_hook(partial(_noise, seed, means.get(branch, 0), 1))
    model.model.eval()
    return model
