"""Real detector outputs, and the settings they are run at."""

from functools import cache
from pathlib import Path

import numpy as np

from boxsieve import Options

ROOT = Path(__file__).resolve().parents[1]
TENSORS = ROOT.parent / "shared" / "tensors"
SAMPLE = ROOT / "examples" / "sample" / "coffee_yolov8n.npz"

DEPLOYMENT = Options(score_threshold=0.25, iou_threshold=0.45)
EVALUATION = Options(score_threshold=0.001, iou_threshold=0.7, multi_label=True)


@cache
def real_frames(file: str = "yolov8n_640") -> dict[str, np.ndarray]:
    """A batch of one for each photo, least crowded first. The sample stands in for absent YOLOv8 files."""
    if (path := TENSORS / f"{file}.npz").exists():
        with np.load(path) as stored:
            photos = [photo.removesuffix("_a") for photo in stored["photos"].tolist()]
            return {photo: frame[None].copy() for photo, frame in zip(photos, stored["output"], strict=True)}
    if not file.startswith("yolov8n_640"):
        return {}
    with np.load(SAMPLE) as stored:
        return {"sample": stored["output"].astype(np.float16 if file.endswith("fp16") else np.float32)}


def busiest_frame() -> tuple[str, np.ndarray]:
    return list(real_frames().items())[-1]


def real_batch(image_count: int) -> np.ndarray:
    """The real frames, repeated."""
    frames = list(real_frames().values())
    return np.concatenate([frames[image % len(frames)] for image in range(image_count)])


def describe_frames() -> str:
    frames = real_frames()
    passing = ", ".join(
        f"{photo} {(frame[0, 4:].max(0) > DEPLOYMENT.score_threshold).sum()}"
        for photo, frame in frames.items()
    )
    source = (
        "The real tensors are absent, so the one frame in `examples/sample` stands in for them."
        if "sample" in frames
        else "Frames are the float32 `[1, 84, 8400]` output of YOLOv8n on real photos."
    )
    return f"{source} Rows that pass the deployment setting: {passing}."
