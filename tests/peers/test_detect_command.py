"""`boxsieve detect` beside ultralytics, each running the same ONNX export on the same photo."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as coco_masks
from ultralytics import YOLO

from boxsieve_client.cli import main
from tests.peers.yolo_models import PHOTO, upstream

SIDE = 256


def export(name):
    """Random weights, with statistics taken from the photo, so that every answer depends on its pixels."""
    torch.manual_seed(0)
    model = YOLO(f"{name}.yaml")
    for module in model.model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    for branch in model.model.model[-1].cv3:
        torch.nn.init.constant_(branch[-1].bias, -2)
    with torch.no_grad():
        image = np.array(Image.fromarray(PHOTO).resize((SIDE, SIDE)))
        model.model.train()(torch.from_numpy(image).permute(2, 0, 1)[None] / 255)
    return model.export(format="onnx", imgsz=SIDE, simplify=False)


@pytest.mark.parametrize("name", ["yolo11n", "yolo11n-seg", "yolo11n-pose", "yolo11n-obb"])
def test_an_export_gives_ultralytics_results(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PHOTO[:375, 100:]).save("photo.jpg")
    path, is_rotated = export(name), name.endswith("obb")
    with upstream():
        [theirs] = YOLO(path).predict("photo.jpg", max_det=12, retina_masks=True, verbose=False)
    capsys.readouterr()
    flags = "--json --iou-threshold 0.7 --max-detections 12" + " --overlap probiou" * is_rotated
    with pytest.raises(SystemExit, match="0"):
        main(["detect", path, "photo.jpg", *flags.split()])
    found = json.loads(capsys.readouterr().out)["images"][0]["detections"]
    ours = {key: [each[key] for each in found] for key in found[0]}
    boxes = theirs.obb if is_rotated else theirs.boxes
    assert ours["name"] == [theirs.names[int(label)] for label in boxes.cls]
    assert len(boxes) == 12
    np.testing.assert_allclose(ours["score"], boxes.conf, atol=1e-5)
    np.testing.assert_allclose(ours["box"], boxes.xywhr if is_rotated else boxes.xyxy, atol=0.01)
    if name.endswith("pose"):
        np.testing.assert_allclose(ours["keypoints"], theirs.keypoints.data, atol=0.01)
    if name.endswith("seg"):
        masks, expected = coco_masks.decode(ours["mask"]).transpose(2, 0, 1), theirs.masks.data.numpy()
        # A box holds a pixel by its centre for us, and by its corner for ultralytics, so outlines differ.
        # So does half a prototype's cell beside the padding, which it cuts off before it interpolates.
        for mask, other, (left, top, right, bottom) in zip(
            masks, expected, np.int32(ours["box"]), strict=True
        ):
            inside = np.s_[max(top + 1, 4) : min(bottom, len(mask) - 4), left + 1 : right]
            assert (mask[inside] & other[inside]).sum() > 0.99 * (mask[inside] | other[inside]).sum()
            assert mask.sum() == mask[top : bottom + 1, left : right + 1].sum()
