"""Small, seeded detector outputs for tests of the service."""

import numpy as np


def random_rows(image_count=1, row_count=60, seed=0):
    """For the `rows` layout: overlapping boxes of four classes."""
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 80, (image_count, row_count, 2))
    scores = random.random((image_count, row_count))
    classes = random.integers(0, 4, (image_count, row_count))
    return np.dstack([corners, corners + random.uniform(10, 40, corners.shape), scores, classes]).astype("f4")


def random_yolov8(image_count=1, row_count=600, seed=0):
    """For the `yolov8` layout with 80 classes, where few rows pass the default filter."""
    random = np.random.default_rng(seed)
    output = random.uniform(0, 0.01, (image_count, 84, row_count)).astype(np.float32)
    output[:, :4] = random.uniform(20, 80, (image_count, 4, row_count))
    for image in output:
        rows = random.choice(row_count, 20, replace=False)
        image[random.integers(4, 8, 20), rows] = random.uniform(0.3, 1, 20)
    return output
