"""The CPU's vector screens lose no score, whatever the storage, the axis and the vectors' width."""

import ml_dtypes
import numpy as np
import pytest

import boxsieve
from boxsieve import Head
from tests.compare import assert_identical
from tests.library.problems import DTYPES
from tests.library.scenes import sprinkle

ODD_VALUES = [np.nan, -np.nan, np.inf, -np.inf, -0.0, 0, 1, 1.5, 40, -40, 0.25, -3.3e38]


def spread_out(array):
    """The same values with no contiguous axis, so that each is read on its own."""
    wide = np.empty((*array.shape, 2), array.dtype)
    wide[..., 0] = array
    return wide[..., 0]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("activation", ["none", "sigmoid"])
def test_contiguous_scores_give_what_scattered_ones_give(cpu_variant, any_values, dtype, activation):
    random = np.random.default_rng(0)
    for row_count, class_count in ((63, 65), (64, 64), (257, 17), (4100, 3), (3, 4100)):
        rows = random.random((1, row_count, 5 + class_count)) ** 6 * 2 - random.choice([0.01, 1.5])
        rows[..., :4], fields = random.random((1, row_count, 4)), {"activation": activation}
        if "int" in dtype:
            fields |= {"scale": 1 / random.choice([64, 255]), "zero_point": int(np.iinfo(dtype).min) + 100}
            rows = (rows / fields["scale"] + fields["zero_point"]).clip(
                np.iinfo(dtype).min, np.iinfo(dtype).max
            )
        else:
            sprinkle(random, rows[..., 4:], ODD_VALUES, 0.3 / class_count)
        with np.errstate(over="ignore"):
            rows = rows.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
        for threshold in (0.25, 0, -0.5, 0.9, np.inf, -np.inf):
            options = {"score_threshold": threshold, "multi_label": threshold > 0.5, "method": "none"}
            for order in "CF":
                given = np.asarray(rows, order=order)
                pair = {"boxes": given[..., :4], "scores": given[..., 5:].copy(order)}
                head, scattered = Head("yolov5", class_count=class_count, **fields), spread_out(rows)
                assert_identical(
                    *(boxsieve.postprocess(each, head, **options) for each in (given, scattered))
                )
                head, scattered = Head("boxes_scores", **fields), pair | {"scores": scattered[..., 5:]}
                assert_identical(*(boxsieve.postprocess(each, head, **options) for each in (pair, scattered)))


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "int8", "uint8"])
def test_every_stored_value_is_the_same_score_in_a_vector(cpu_variant, dtype):
    size = np.dtype(dtype).itemsize
    scores = np.arange(256**size).astype(f"u{size}").view(dtype).reshape(1, -1, 1)
    boxes = np.ones((*scores.shape[:2], 4), dtype)
    head = Head("boxes_scores", **({"scale": 0.37, "zero_point": 3} if size == 1 else {}))
    options = boxsieve.Options(score_threshold=-np.inf, method="none", max_detections=None)
    in_vectors, alone = (
        boxsieve.postprocess({"boxes": boxes, "scores": each}, head, options)
        for each in (scores, spread_out(scores))
    )
    assert in_vectors.counts[0] + in_vectors.invalid_counts[0] == scores.size - (size == 2)  # All but -inf.
    assert_identical(in_vectors, alone)
