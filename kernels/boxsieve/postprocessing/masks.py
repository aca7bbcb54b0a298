"""The step after suppression that draws each detection's mask."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from boxsieve.basics.arrays import Array, all_to_host, to_host
from boxsieve.basics.contradictions import check_counts
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.head import Head
from boxsieve.planning.masks import list_windows, sampling_of
from boxsieve.planning.plan import Plan, Tensor, signature
from boxsieve.results.fields import real_slots
from boxsieve.results.masks import Masks, byte_counts
from boxsieve.running.stages import Stages

_REACH = 1.01  # A cell affects the pixels as far as its neighbours, and a little is added for rounding.


def draw_masks(
    stages: Stages,
    head: Head,
    plan: Plan,
    logits: Array,
    tables: Mapping[str, Array],
    found: Mapping[str, Array],
) -> tuple[Masks, ...]:
    """`logits` is placed: prototypes, or a mask for each row. On a device this waits for the detections."""
    layout = plan.prototypes
    assert layout is not None
    photos, row_numbers = tables.get("photos"), tables.get("row_numbers")
    if photos is None and head.input_size is None:
        cure = "pass $image_sizes, set ${input_size=(height, width)}, or skip them with ${masks=False}"
        raise InvalidInput("masks need a size in pixels", cure=cure)
    input_height, input_width = head.input_size or (1, 1)
    if photos is None:
        photos = np.broadcast_to([[0, 1, input_width], [0, 1, input_height]], (plan.image_count, 2, 3))
    sampling = sampling_of(photos, np.divide(layout.shape[:1:-1], (input_width, input_height)))
    counts, chosen = all_to_host([found["counts"], found["boxes" if head.mask_count else "indices"]])
    check_counts(counts.tolist())
    images, slots = real_slots(counts, chosen.shape[1]).nonzero()
    if head.mask_count:
        first = head.keypoint_count * head.keypoint_dims
        extras = found["extras"][:, : counts.max(initial=0), first : first + head.mask_count]
        boxes, coefficients = chosen[images, slots], stages.place(extras)
    else:
        rows = chosen[images, slots]
        slots = rows if row_numbers is None else row_numbers.searchsorted(rows)
        boxes, coefficients = _extents(stages, layout, logits, images, slots, sampling), None
    windows = list_windows(images, slots, boxes, photos[:, :, 2], sampling)
    bits = _draw(stages, layout, logits, coefficients, windows)
    pixels, starts, ends = windows["pixels"].copy(), windows["start"].copy(), [0, *counts.cumsum().tolist()]
    return tuple(
        Masks((int(height), int(width)), pixels[begin:end], bits, starts[begin:end])
        for (begin, end), (width, height) in zip(pairwise(ends), photos[:, :, 2].tolist(), strict=True)
    )


def draw_stretched(
    stages: Stages, logits: Array, coefficients: Array | None, boxes: Array, size: tuple[int, int]
) -> Masks:
    """One image's masks inside host `boxes`, from `logits` [1, channels, h, w] stretched over `size`.

    Without `coefficients` [1, n, channels], each mask is its own channel.
    """
    logits, sides, slots = stages.place(logits), np.array([size[::-1]]), np.arange(len(boxes))
    sampling = np.stack(np.broadcast_arrays(logits.shape[:1:-1] / sides, -0.5), axis=2)
    windows = list_windows(np.zeros_like(slots), slots, boxes, sides, sampling)
    placed = None if coefficients is None else stages.place(coefficients)
    return Masks(
        size, windows["pixels"], _draw(stages, Tensor("", *signature(logits)), logits, placed, windows)
    )


def _draw(stages: Stages, layout: Tensor, logits: Array, coefficients: Array | None, windows: Array) -> Array:
    sizes = byte_counts(windows["pixels"])
    byte_count = int(sizes.sum(dtype=np.float64))  # Which cannot wrap round.
    stages.control.check_result_size(byte_count, logits.nbytes)
    drawn = stages.place(windows[sizes > 0].view(np.int64))
    return stages.deliver(stages.draw_masks(layout, logits, coefficients, drawn, byte_count))


def _extents(
    stages: Stages, layout: Tensor, logits: Array, images: Array, rows: Array, sampling: Array
) -> Array:
    """For each row's own mask, a box in pixels that holds all of it. It is found at a pixel for each cell."""
    image_count, row_count, height, width = logits.shape
    # A query that is several detections is looked at once.
    queries, which = np.unique(images * row_count + rows, return_inverse=True)
    sides = np.broadcast_to([width, height], (image_count, 2))
    whole, one_to_one = np.tile([0, 0, width, height], len(queries)), np.tile([1, -0.5], (image_count, 2, 1))
    windows = list_windows(*np.divmod(queries, row_count), whole, sides, one_to_one)
    bits = to_host(_draw(stages, layout, logits, None, windows)).reshape(-1, height, (width + 7) // 8)
    columns = np.unpackbits(np.bitwise_or.reduce(bits, axis=1), axis=1, count=width, bitorder="little")
    spans = np.stack([_span(columns), _span(bits.any(axis=2))], axis=2)[which]
    step, origin = np.moveaxis(sampling[images, None], 3, 0)
    return (spans - origin) / step


def _span(is_on: Array) -> Array:
    """How far the cells that are on reach, down and up. The first and last cells repeat without end."""
    first, after_last = is_on.argmax(axis=1), is_on[:, ::-1].argmax(axis=1)
    low = np.where(first, first - _REACH, -np.inf)
    high = np.where(after_last, is_on.shape[1] - 1 - after_last + _REACH, np.inf)
    return np.column_stack([low, np.where(is_on.any(axis=1), high, low)])
