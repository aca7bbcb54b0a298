"""The masks of the contract, densely and in float64, and the real case."""

import numpy as np

from boxsieve import Head
from tests import real_tensors
from tests.compare import host_array
from tests.reference_heads import photo_mapping


def real_segmentation():
    """The inputs, their head and the photos' sizes."""
    stored, names = real_tensors.load("yolov8n_seg_320_int8"), ("output", "protos")
    head = Head(
        "yolov8",
        mask_count=32,
        channels_last=True,
        normalized=True,
        input_size=(320, 320),
        scale={name: stored[f"{name}_scale"].item() for name in names},
        zero_point={name: stored[f"{name}_zero_point"].item() for name in names},
        class_names="coco",
    )
    return {name: stored[name] for name in names}, head, stored["orig_hw"].tolist()


def float_segmentation(at=0):
    """The output and prototypes of one frame of the real case, as a float32 ONNX export gives them."""
    inputs, head, _ = real_segmentation()
    output, protos = (
        (array[at : at + 1].astype("f4") - head.zero_point[name]) * np.float32(head.scale[name])
        for name, array in inputs.items()
    )
    output[:, :4] *= 320
    return output, protos.transpose(0, 3, 1, 2).copy()


def _sampling(pixel_count, padding, gain, input_side, cell_count):
    """[pixels, cells]: each pixel's weights."""
    positions = ((np.arange(pixel_count) + 0.5) / gain + padding) * cell_count / input_side - 0.5
    return np.maximum(1 - abs(positions.clip(0, cell_count - 1)[:, None] - np.arange(cell_count)), 0)


def mask_logits(image, protos, head, photo_size=None):
    """[n, H, W] for an image's detections and its prototypes [channels, h, w]; -inf outside each box."""
    padding, gain = photo_mapping(head, photo_size) if photo_size else ((0, 0), (1, 1))
    height, width = photo_size or head.input_size
    first = head.keypoint_count * head.keypoint_dims
    cells = np.tensordot(image.extras[:, first : first + head.mask_count].astype("f8"), protos, 1)
    input_height, input_width = head.input_size or (1, 1)
    down = _sampling(height, padding[1], gain[1], input_height, protos.shape[1])
    across = _sampling(width, padding[0], gain[0], input_width, protos.shape[2])
    x, y = np.arange(width) + 0.5, np.arange(height)[:, None] + 0.5
    x1, y1, x2, y2 = image.boxes.T[..., None, None]
    return np.where((x1 <= x) & (x < x2) & (y1 <= y) & (y < y2), down @ cells @ across.T, -np.inf)


def query_logits(image, masks, head, photo_size=None):
    """[n, H, W] for an image's detections and its queries' masks [N, h, w]."""
    padding, gain = photo_mapping(head, photo_size) if photo_size else ((0, 0), (1, 1))
    (height, width), (input_height, input_width) = photo_size or head.input_size, head.input_size
    down = _sampling(height, padding[1], gain[1], input_height, masks.shape[1])
    across = _sampling(width, padding[0], gain[0], input_width, masks.shape[2])
    return down @ masks[host_array(image.indices)].astype("f8") @ across.T


def assert_masks_follow(masks, logits):
    """But for pixels whose logit a rounding could take across 0."""
    dense, is_clear = np.asarray(masks), abs(logits) > 1e-3
    assert (dense.dtype, dense.shape) == (bool, logits.shape)
    assert is_clear.sum() >= 0.99 * is_clear.size
    np.testing.assert_array_equal(dense[is_clear], logits[is_clear] > 0)
