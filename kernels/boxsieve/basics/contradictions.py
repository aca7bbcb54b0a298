"""What the kernels report when an image's values contradict the head. Twin: common/contradictions.h."""

from collections.abc import Sequence

from boxsieve.basics.errors import InvalidInput

_CONTRADICTED = -(2**31)  # An image then reports this plus one of the keys below as its count.

_REFUSALS = {
    1: (
        "activation",
        "is none, but the scores of {} lie far outside 0 to 1",
        'if they are logits, set ${activation="sigmoid"} or "softmax"; otherwise check the $layout, and any '
        "$scale and $zero_point",
    ),
    2: (
        "activation",
        "would be applied twice: the scores of {} are probabilities",
        'set ${activation="none"}',
    ),
    3: (
        "normalized",
        "is off, but the boxes of {} are fractions of the input",
        "set ${normalized=True}; for a YOLOX export that does not decode its boxes, use the layout yolox",
    ),
    4: ("normalized", "is on, but the boxes of {} are in pixels", "set ${normalized=False}"),
    5: (
        "layout",
        "tells boxes relative to their cells, but those of {} then lie far outside the input",
        "for an export that decodes its own boxes, use yolov5, yolov8 or boxes_scores",
    ),
    6: (
        "layout",
        "expects a class, but {} has a score in its place",
        "for a model of one or two classes that leaves suppression to you, use yolov5 or yolov8; otherwise "
        "set $score_index and $id_index, or pass the outputs by name",
    ),
    7: (
        "keypoints_normalized",
        "is on, but the keypoints of {} are in pixels",
        "set ${keypoints_normalized=False}",
    ),
}


def refusals(image: str) -> list[InvalidInput]:
    """In the order of their keys."""
    return [
        InvalidInput(problem.format(image), field=field, cure=cure)
        for field, problem, cure in _REFUSALS.values()
    ]


def check_counts(counts: Sequence[int]) -> None:
    """Call with a result's counts when they first reach the host."""
    if counts and min(counts) - _CONTRADICTED in _REFUSALS:
        image = counts.index(min(counts))
        raise refusals(f"image {image}" if counts[1:] else "the image")[counts[image] - _CONTRADICTED - 1]
