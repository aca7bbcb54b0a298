"""Undecoded YOLO maps: seeded ones, the forms that exporters give them, and their decode in NumPy."""

import numpy as np

SIZE = (64, 96)
STRIDES = (8, 16, 32)
ANCHORS = [[(10, 13), (16, 30)], [(30, 61), (62, 45)], [(116, 90), (156, 198)]]


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def _logits(random, shape):
    return np.where(random.random(shape) < 0.03, random.normal(0.5, 1, shape), random.normal(-6, 1, shape))


def yolov8_maps(random, class_count, extra_count=0, bin_count=16, images=2):
    """A float32 [B, 4R+C+E, h, w] for each stride."""
    maps = []
    for stride in STRIDES:
        cells = (SIZE[0] // stride, SIZE[1] // stride)
        bins = random.normal(2, 2, (images, 4 * bin_count, *cells))
        extras = random.normal(size=(images, extra_count, *cells))
        maps.append(np.concatenate([bins, _logits(random, (images, class_count, *cells)), extras], 1))
    return [each.astype("f4") for each in maps]


def yolov5_maps(random, class_count, extra_count=0, images=2):
    """A float32 [B, A, h, w, 5+C+E] for each stride."""
    maps = []
    for stride in STRIDES:
        shape = (images, len(ANCHORS[0]), SIZE[0] // stride, SIZE[1] // stride)
        rest = random.normal(size=(*shape, class_count + extra_count))
        maps.append(np.concatenate([random.normal(size=(*shape, 4)), _logits(random, (*shape, 1)), rest], -1))
    return [each.astype("f4") for each in maps]


def decode_yolov8(maps, class_count, bin_count=16, keypoint_count=0, dtype="f8"):
    """As the decoded export: [B, 4+C+E, N]."""
    decoded = []
    for stride, raw in zip(STRIDES, maps, strict=True):
        images, _, height, width = raw.shape
        bins, rest = np.split(raw.astype(dtype).reshape(images, -1, height * width), [4 * bin_count], 1)
        if bin_count > 1:
            weights = np.exp(bins.reshape(images, 4, bin_count, -1))
            bins = (weights * np.arange(bin_count, dtype=dtype)[:, None]).sum(2) / weights.sum(2)
        cells = np.mgrid[:height, :width][::-1].reshape(2, -1).astype(dtype)
        near, far = cells + 0.5 - bins[:, :2], cells + 0.5 + bins[:, 2:]
        rest[:, :class_count] = sigmoid(rest[:, :class_count])
        for first in range(class_count, class_count + 3 * keypoint_count, 3):
            points = rest[:, first : first + 2]
            rest[:, first : first + 2] = ((2 * points if bin_count > 1 else points + 0.5) + cells) * stride
            rest[:, first + 2] = sigmoid(rest[:, first + 2])
        decoded.append(np.concatenate([(near + far) / 2 * stride, (far - near) * stride, rest], 1))
    return np.concatenate(decoded, 2).astype("f4", copy=False)


def decode_yolov5(maps, class_count, dtype="f8"):
    """As the decoded export: [B, N, 5+C+E]."""
    decoded = []
    for stride, anchors, raw in zip(STRIDES, ANCHORS, maps, strict=True):
        rows = raw.astype(dtype)
        rows[..., : 5 + class_count] = sigmoid(rows[..., : 5 + class_count])
        cells = np.moveaxis(np.mgrid[: raw.shape[2], : raw.shape[3]][::-1], 0, -1)
        rows[..., :2] = (2 * rows[..., :2] - 0.5 + cells) * stride
        rows[..., 2:4] = (2 * rows[..., 2:4]) ** 2 * np.array(anchors)[:, None, None]
        decoded.append(rows.reshape(len(raw), -1, raw.shape[-1]))
    return np.concatenate(decoded, 1).astype("f4", copy=False)


def channels_last(maps):
    return [np.ascontiguousarray(each.transpose(0, 2, 3, 1)) for each in maps]


def split(maps, with_sums=False, extras_at=None):
    """For each stride a box map and a class map, then perhaps the classes' sum and a map of extras."""
    parts = []
    for each in maps:
        boxes, classes, *extras = np.split(each, [64, extras_at] if extras_at else [64], 1)
        parts += [boxes, classes, *[classes.sum(1, keepdims=True)] * with_sums, *extras]
    return list(map(np.array, parts))


def padded_lines(maps):
    """Views of buffers whose lines are longer than the maps', as an NPU aligns them."""
    return [np.pad(each, [(0, 0)] * 3 + [(0, 3)], constant_values=9)[..., :-3] for each in maps]


def anchors_in_channels(maps):
    return [np.moveaxis(each, 4, 2).reshape(len(each), -1, *each.shape[2:4]) for each in maps]


def quantised(maps):
    """int8 maps with a scale of their own each, the head's fields for them, and the values they stand for."""
    scales = {str(at): 0.08 + at / 100 for at in range(len(maps))}
    stored = [
        (each / scale + 7).round().clip(-128, 127) for each, scale in zip(maps, scales.values(), strict=True)
    ]
    values = [(each - 7) * np.float32(scale) for each, scale in zip(stored, scales.values(), strict=True)]
    return [each.astype("i1") for each in stored], {"scale": scales, "zero_point": 7}, values
