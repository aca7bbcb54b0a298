"""Seeded boxes and scores: small crowded scenes, and large ones shaped to trouble strips and grids."""

import numpy as np

F32 = np.float32


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def around(*boundaries):
    return sorted({boundary + step for boundary in boundaries for step in (-1, 0, 1)})


def clustered_boxes(random, shape, spread=60):
    """Corner boxes that overlap often. Whole numbers make overlaps land exactly on thresholds."""
    low, size = random.uniform(-10, spread, (*shape, 2)), random.uniform(4, 36, (*shape, 2))
    boxes = np.concatenate([low, low + size], axis=-1)
    return (boxes if random.random() < 0.5 else np.round(boxes / 4) * 4).astype(F32)


def tied_scores(random, shape):
    """Scores in [0, 1]: all different, or from a few or many levels."""
    levels = pick(random, 4, 64, 2**24)
    return (np.round(random.random(shape) * levels) / levels).astype(F32)


def sprinkle(random, array, values, share=0.03):
    """Overwrites a share of the array with some of `values`."""
    chosen = random.random(array.shape) < share
    array[chosen] = random.choice(values, chosen.sum())
    return array


def as_rows(boxes, scores, classes=0):
    """The rows layout's one image."""
    return np.column_stack([boxes, scores, np.broadcast_to(classes, len(boxes))]).astype(F32)[None]


def _sized(low, size):
    return np.hstack([low, low + size])


def spread(random, count):
    return _sized(random.uniform(0, 12 * count**0.5, (count, 2)), random.uniform(8, 40, (count, 2)))


def piles(random, count):
    return _sized(random.uniform(0, 5000, (12, 2))[random.integers(12, size=count)], 60) + random.normal(
        0, 5, (count, 4)
    )


def disjoint(random, count):
    return _sized(np.column_stack(np.divmod(np.arange(count), 97)) * 10, 10)


def chain(random, count):
    """Each box suppresses only its neighbours, so that every decision hangs on the one before."""
    return _sized(np.arange(count)[:, None] * [3, 0], 10)


def three_decades(random, count):
    sizes = 10 ** random.uniform(0, 3, (count, 1)) * random.uniform(0.7, 1.4, (count, 2))
    return _sized(random.uniform(0, 1500, (count, 2)) - sizes / 2, sizes)


def one_covering_box(random, count):
    boxes = spread(random, count)
    boxes[count // 3] = [-1e4, -1e4, 1e5, 1e5]
    return boxes


def slivers(random, count):
    sizes = random.permuted(np.tile([900, 3], (count, 1)), axis=1)
    return _sized(random.uniform(0, 1000, (count, 2)), sizes)


def segments(random, count):
    """As events in time are given: x a fraction, and y from 0 to 1."""
    left, width = random.random(count), random.uniform(1e-5, 3e-5, count)
    return np.column_stack([left, np.zeros(count), left + width, np.ones(count)])


def crossing_segments(random, count):
    boxes = segments(random, count)
    boxes[::2] = boxes[::2][:, [1, 0, 3, 2]]
    return boxes


def huge(random, count):
    return spread(random, count) * 1e15 - 1e17


def tiny(random, count):
    return spread(random, count) * 1e-12


def far_from_the_origin(random, count):
    return spread(random, count) + 3e7


def outliers(random, count):
    """A few boxes near the ends of float32, so that the scene's extent overflows."""
    boxes = spread(random, count)
    boxes[:3] = [[-3e38, -3e38, -2e38, -2e38], [2e38, 2e38, 3e38, 3e38], [-3e38, -3e38, 3e38, 3e38]]
    return boxes


def degenerate(random, count):
    boxes = spread(random, count)
    boxes[::3, 2] = boxes[::3, 0]
    boxes[1::7] = boxes[1::7, [2, 3, 0, 1]]
    boxes[2::11] = boxes[2::11, [2, 1, 0, 3]]
    return boxes


def points(random, count):
    return np.full((count, 4), 5.0)


LARGE_SCENES = (
    spread,
    piles,
    disjoint,
    chain,
    three_decades,
    one_covering_box,
    slivers,
    huge,
    tiny,
    far_from_the_origin,
    outliers,
    degenerate,
    points,
)


def large_scene(scene, count):
    """Boxes and scores. The chain is ranked along its length; the others at random, with ties."""
    random = np.random.default_rng(count)
    scores = (
        np.linspace(1, 0.5, count) if scene is chain else random.integers(count, 2 * count, count) / 2 / count
    )
    return scene(random, count).astype(F32), scores.astype(F32)
