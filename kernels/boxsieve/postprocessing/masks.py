"""The step after suppression that draws each detection's mask."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from boxsieve.basics.arrays import Array, all_to_host
from boxsieve.heads.head import Head
from boxsieve.planning.masks import list_windows
from boxsieve.planning.plan import Plan
from boxsieve.results.masks import Masks, byte_counts
from boxsieve.running.stages import Stages


def draw_masks(
    stages: Stages, head: Head, plan: Plan, protos: Array, photos: Array | None, found: Mapping[str, Array]
) -> tuple[Masks, ...]:
    """`protos` is placed. On a device this waits for the boxes, since they decide the result's size."""
    assert plan.prototypes is not None
    input_height, input_width = head.input_size or (1, 1)
    if photos is None:
        photos = np.broadcast_to([[0, 1, input_width], [0, 1, input_height]], (plan.image_count, 2, 3))
    _, _, line_count, cell_count = plan.prototypes.shape
    counts, boxes = all_to_host([found["counts"], found["boxes"]])
    windows = list_windows(
        counts, boxes, photos, np.array([cell_count / input_width, line_count / input_height])
    )
    sizes = byte_counts(windows["pixels"])
    byte_count = int(sizes.sum(dtype=np.float64))  # Which cannot wrap round.
    stages.control.check_result_size(byte_count, plan.input_bytes)

    first = head.keypoint_count * head.keypoint_dims
    coefficients = stages.place(found["extras"][:, : counts.max(initial=0), first : first + head.mask_count])
    drawn = stages.place(windows[sizes > 0].view(np.int64))
    bits = stages.deliver(stages.draw_masks(plan.prototypes, protos, coefficients, drawn, byte_count))
    pixels, starts, ends = windows["pixels"].copy(), windows["start"].copy(), [0, *counts.cumsum().tolist()]
    return tuple(
        Masks((int(height), int(width)), pixels[begin:end], bits, starts[begin:end])
        for (begin, end), (width, height) in zip(pairwise(ends), photos[:, :, 2].tolist(), strict=True)
    )
