"""ultralytics' architectures without weights. Their last layers give seeded noise, so they find things."""

from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from ultralytics import YOLO
from ultralytics.cfg import get_cfg
from ultralytics.utils import nms

PHOTO = np.asarray(Image.open(Path(__file__).parents[2] / "examples" / "sample" / "coffee.jpg"))


def _noise(seed, mean, cell_side, module, inputs, output):
    images, channels, height, width = output.shape
    shape = images, channels, height // cell_side, width // cell_side
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(seed)) + mean
    return torch.nn.functional.interpolate(noise, (height, width), mode="bilinear") + 0 * output


def noisy_model(name, class_count=None):
    model = YOLO(f"{name}.yaml")
    if class_count:
        model.model = type(model.model)(f"{name}.yaml", nc=class_count, verbose=False)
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


def greedily(boxes, scores, threshold, iou_func):
    """ultralytics' overlap, without its shortcut of letting suppressed oriented boxes suppress."""
    order = scores.argsort(descending=True, stable=True)
    overlaps, kept = (iou_func(boxes[order], boxes[order]) > threshold).numpy(), []
    for rank in range(len(order)):
        kept += [rank] * (not overlaps[kept, rank].any())
    return order[kept]


@contextmanager
def upstream():
    with patch.object(nms.TorchNMS, "fast_nms", greedily):
        yield


def predictor_step(kind, class_count, side, photo_size, is_end_to_end=False, **settings):
    """A predictor's `postprocess`, with no model behind it, as a function of the outputs."""
    predictor = object.__new__(kind)
    predictor.args, predictor.batch = get_cfg(overrides={"conf": 0.25} | settings), [["photo"]]
    names = {label: str(label) for label in range(class_count)}
    predictor.model = SimpleNamespace(names=names, kpt_shape=(17, 3), end2end=is_end_to_end)
    batch, photos = torch.zeros(1, 3, side, side), [np.zeros((*photo_size, 3), np.uint8)]
    return lambda outputs: predictor.postprocess(outputs, batch, photos)
