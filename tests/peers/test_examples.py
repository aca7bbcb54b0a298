"""The examples that need torch, run as a user would."""

import subprocess
import sys
from pathlib import Path

from PIL import Image

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def run(folder, example, *arguments):
    return subprocess.check_output([sys.executable, EXAMPLES / example, *arguments], cwd=folder, text=True)


def test_a_detr_downloaded_by_name_finds_the_cup(tmp_path):
    assert "cup" in run(tmp_path, "detr_photo.py", EXAMPLES / "sample" / "coffee.jpg", "detr.jpg").split()
    assert Image.open(tmp_path / "detr.jpg").size == (600, 400)


def test_the_compiled_model_finds_the_cup(tmp_path):
    assert {"cup", "Tensor"} <= set(run(tmp_path, "compiled_model.py").split())


def test_masks_of_an_onnx_export(tmp_path, monkeypatch):
    from ultralytics import YOLO

    monkeypatch.chdir(tmp_path)
    model = YOLO("yolov8n-seg.yaml")
    model.model.model[-1].cv3[2][-1].bias.data[0] = 1  # It has no weights, so this is all that it finds.
    path = model.export(format="onnx", imgsz=64, simplify=False)
    assert "pixels in each mask: [" in run(tmp_path, "masks.py", "masks.png", "--model", path)
    assert Image.open(tmp_path / "masks.png").size == (600, 400)
