"""pycocotools scores what `to_coco` writes."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import boxsieve


def test_masks_are_sized_by_themselves_without_their_boxes():
    """A small object is found, behind a false and small mask in a large box."""
    rows = np.float32([[[0, 0, 200, 200, 0.9, 41, 1, 0], [150, 150, 170, 170, 0.8, 41, 0, 1]]])
    prototypes = np.ones((1, 2, 50, 50), np.float32)
    prototypes[0, 0, 4:] = prototypes[0, 0, :, 4:] = -1
    head = boxsieve.Head("end_to_end", mask_count=2, input_size=(200, 200), class_names="coco")
    records = boxsieve.postprocess((rows, prototypes), head).to_coco(bbox=False)
    truth = COCO()
    truth.dataset = {
        "images": [{"id": 0, "height": 200, "width": 200}],
        "categories": [{"id": 47}],
        "annotations": [records[1] | {"id": 1, "area": 400, "iscrowd": 0}],
    }
    truth.createIndex()
    scoring = COCOeval(truth, truth.loadRes(records), "segm")
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    assert scoring.stats[3] == pytest.approx(0.5)  # The AP of small objects, which boxes would make 1.
