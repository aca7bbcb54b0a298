"""A large scene as a tiled detector reports it."""

from typing import NamedTuple

import numpy as np

import boxsieve
from benchmarks.scenes import distinct_scores

TILE_PIXELS, STEP_PIXELS, CLASS_COUNT = 640, 512, 5
_BOXES_PER_TILE = 70
_OBJECTS_PER_TILE = 56  # Enough that every tile sees more than it reports.


class Tiles(NamedTuple):
    """`found` has an image for each tile, in the tile's pixels."""

    found: boxsieve.Detections
    offsets: np.ndarray

    def table(self) -> np.ndarray:
        """Per tile, rows of x1, y1, x2, y2, score, class, in the scene's pixels."""
        boxes = self.found.boxes + np.tile(self.offsets, 2)[:, None]
        return np.dstack([boxes, self.found.scores, self.found.classes]).astype(np.float32)


def tiled_scene(columns: int, rows: int) -> Tiles:
    """Each tile reports the objects that it sees most of, a little off, and cut at its edges."""
    random = np.random.default_rng(0)
    offsets = STEP_PIXELS * np.argwhere(np.ones((columns, rows))).astype(np.float32)
    # Some objects lie in a margin round the scene, so that the outer tiles are like the others.
    corners = STEP_PIXELS * np.argwhere(np.ones((columns + 2, rows + 2))) - STEP_PIXELS
    lows = np.repeat(corners, _OBJECTS_PER_TILE, axis=0)
    lows = lows + random.uniform(0, STEP_PIXELS, lows.shape)
    objects = np.hstack([lows, lows + random.uniform(20, 120, lows.shape)])
    classes = random.integers(CLASS_COUNT, size=len(objects))

    reports = np.empty((len(offsets), _BOXES_PER_TILE, 6), np.float32)
    reports[..., 4] = distinct_scores(random, reports[..., 4].size).reshape(reports.shape[:2])
    for report, offset in zip(reports, offsets, strict=True):
        near = np.flatnonzero((abs(lows - offset - TILE_PIXELS / 2) < TILE_PIXELS).all(1))
        seen = (objects[near] - np.tile(offset, 2) + random.normal(0, 1.5, (len(near), 4))).clip(
            0, TILE_PIXELS
        )
        best = np.argsort(-(seen[:, 2:] - seen[:, :2]).min(1))[:_BOXES_PER_TILE]
        report[:, :4], report[:, 5] = seen[best], classes[near[best]]
    found = boxsieve.postprocess(reports, "rows", method="none", score_threshold=0, max_detections=None)
    return Tiles(found, offsets)
