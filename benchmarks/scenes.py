"""Seeded boxes and scores."""

from typing import NamedTuple

import numpy as np

IOU_THRESHOLD = 0.5
CANVAS_PIXELS = {100: 640, 1_000: 640, 10_000: 2_000, 100_000: 10_000}
_BOXES_PER_OBJECT = 10


class Scene(NamedTuple):
    boxes: np.ndarray
    scores: np.ndarray


def distinct_scores(random: np.random.Generator, count: int) -> np.ndarray:
    """Peers break ties in their own ways, so there are none."""
    return random.permutation(np.linspace(0.05, 1, count, dtype=np.float32))


def _owners(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(count // _BOXES_PER_OBJECT, size=count)


def clustered_classes(count: int, class_count: int) -> np.ndarray:
    """For `clustered`: the boxes of one object share a class."""
    return _owners(count) % class_count


def clustered_scenes(count: int, canvas: float | None = None) -> list[Scene]:
    """Enough different scenes that their boxes are too many for a branch predictor to learn."""
    return [clustered(count, canvas, take) for take in range(min(64, max(1, 30_000 // count)))]


def clustered(count: int, canvas: float | None = None, take: int = 0) -> Scene:
    """About ten boxes round each object. Objects are 20 to 120 pixels a side."""
    random = np.random.default_rng(count + take)
    object_count, owners = count // _BOXES_PER_OBJECT, _owners(count)
    sizes = random.uniform(20, 120, (object_count, 2))[owners]
    centres = random.uniform(0, canvas or CANVAS_PIXELS[count], (object_count, 2))[owners]
    centres += random.normal(0, 0.06, (count, 2)) * sizes
    sizes *= random.uniform(0.88, 1.12, (count, 2))
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
    boxes -= boxes.min()  # Some peers refuse negative coordinates.
    return Scene(boxes.astype(np.float32), distinct_scores(random, count))
