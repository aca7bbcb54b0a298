"""The anchors that RetinaNet and EfficientDet are published with, as a head's `anchor_sizes`."""

from itertools import product
from math import sqrt

from boxsieve.heads.fields import HeadFields
from boxsieve.heads.layout import cells_covering

AnchorSizes = tuple[tuple[tuple[float, float], ...], ...]

_OCTAVES = (1, 2 ** (1 / 3), 2 ** (2 / 3))


def of_retinanet(head: HeadFields) -> AnchorSizes:
    """torchvision's, whose sides are even numbers of pixels."""

    def size(stride: int, tallness: float, octave: float) -> tuple[float, float]:
        half = int(4 * stride * octave) / 2
        return 2 * round(half / sqrt(tallness)), 2 * round(half * sqrt(tallness))

    shapes = list(product((0.5, 1, 2), _OCTAVES))
    return tuple(tuple(size(stride, *shape) for shape in shapes) for stride in head.strides or ())


def of_efficientdet(head: HeadFields) -> AnchorSizes:
    """Google's for D0 to D6, which follow the size that a cell really has."""

    def size(stride: int, octave: float, wideness: float) -> tuple[float, float]:
        height, width = (4 * octave * side / cells_covering(side, stride) for side in head.input_size or ())
        return width * sqrt(wideness), height / sqrt(wideness)

    shapes = list(product(_OCTAVES, (1, 2, 0.5)))
    return tuple(tuple(size(stride, *shape) for shape in shapes) for stride in head.strides or ())
