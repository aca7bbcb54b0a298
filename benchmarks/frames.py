"""Real detector outputs, and the settings they are run at."""

from functools import cache
from pathlib import Path

import numpy as np

from boxsieve import Options

ROOT = Path(__file__).resolve().parents[1]
TENSORS = ROOT / "tests" / "data" / "models"

VIDEO_LENGTH = 6

DEPLOYMENT = Options(score_threshold=0.25, iou_threshold=0.45)
EVALUATION = Options(score_threshold=0.001, iou_threshold=0.7, multi_label=True)


@cache
def real_frames(file: str = "yolov8n_640") -> dict[str, np.ndarray]:
    """A batch of one for each photo, least crowded first."""
    with np.load(TENSORS / f"{file}.npz") as stored:
        photos = [photo.removesuffix("_a") for photo in stored["photos"].tolist()]
        return {photo: frame[None].copy() for photo, frame in zip(photos, stored["output"], strict=True)}


def as_video(frame: np.ndarray, layout: str = "yolov8") -> list[np.ndarray]:
    """A real frame, then copies whose scores flicker by a few percent, so that each ranks differently."""
    random, frames = np.random.default_rng(0), [frame.copy() for _ in range(VIDEO_LENGTH)]
    for each in frames[1:]:
        scores = each[..., 4] if layout == "yolov5" else each[:, 4:]
        scores *= random.uniform(0.94, 1, scores.shape[-1]).astype(each.dtype)
    return frames


def busiest_frame() -> tuple[str, np.ndarray]:
    return list(real_frames().items())[-1]


def real_batch(image_count: int) -> np.ndarray:
    """The real frames, repeated."""
    frames = list(real_frames().values())
    return np.concatenate([frames[image % len(frames)] for image in range(image_count)])


def describe_frames() -> str:
    passing = ", ".join(
        f"{photo} {(frame[0, 4:].max(0) > DEPLOYMENT.score_threshold).sum()}"
        for photo, frame in real_frames().items()
    )
    return (
        "A frame is YOLOv8n's float32 `[1, 84, 8400]` output for a real photo, with the scores that pass "
        f"neither setting stored as 0. These rows pass the default setting: {passing}."
    )
