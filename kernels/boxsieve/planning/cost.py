"""What a call asks of a back end, as a value that its host can compare with its limits."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from boxsieve.planning.job import NO_LIMIT, SOFT_METHODS, BoxFormat, Method
from boxsieve.planning.plan import Plan

# How much longer a pair of boxes takes than a plain upright one.
_SOFT_PAIR_WORK, _ROTATED_PAIR_WORK = 4, 50
_MASK_VALUES_PER_UNIT = 32  # A box covers only some prototypes and pixels, and they go by vectors.
# The CPU's workspace for each candidate and for each box that may be kept, which is at most ten results.
_CANDIDATE_BYTES, _BOX_BYTES, _BOX_RESULTS = 8, 300, 10
_RANKED_BYTES = 16  # In place of a box, where none is compared or counted by class.


class Cost(NamedTuple):
    image_count: int = 0
    row_count: int = 0
    class_count: int = 0
    work: int = 0  # the values to read, plus the pairs of boxes that their worst arrangement would compare
    result_bytes: int = 0  # at most
    candidate_count: int = 0  # of one image, at most
    box_bytes: int = _BOX_BYTES

    def workspace_bytes(self, thread_count: int) -> int:
        """The most that the CPU's kernels allocate beside the result."""
        candidates = self.candidate_count * min(self.image_count, thread_count)
        return _CANDIDATE_BYTES * candidates + min(
            self.box_bytes * candidates, _BOX_RESULTS * self.result_bytes
        )


def plan_cost(plan: Plan, candidate_counts: Iterable[int] | None = None, mask_pixels: int = 0) -> Cost:
    """With each image's count of candidates, or as if every possible one passed the filter."""
    images = {plan.capacity: plan.image_count} if candidate_counts is None else Counter(candidate_counts)
    pair_work = sum(_pair_work(plan, candidates) * count for candidates, count in images.items())
    width = min(plan.most_kept, max(images, default=0)) if plan.width is None else plan.width
    if plan.prototypes is not None:
        mask_count = sum(min(candidates, plan.most_kept) * count for candidates, count in images.items())
        mask_values = math.prod(plan.prototypes.shape[1:]) + mask_pixels
        pair_work += mask_count * mask_values // _MASK_VALUES_PER_UNIT
    only_ranks = plan.template.method == Method.NONE and plan.template.max_per_class == NO_LIMIT
    passes = plan.template.images_per_box_set  # ONNX's operator runs each class as an image.
    return Cost(
        plan.image_count // passes,
        plan.row_count,
        max(plan.class_count, passes),
        plan.image_count * plan.row_count * plan.class_count + pair_work,
        plan.image_count * max(width, 1) * plan.bytes_per_detection,
        plan.capacity * passes,
        _RANKED_BYTES if only_ranks else _BOX_BYTES,
    )


def _pair_work(plan: Plan, candidates: int) -> int:
    job = plan.template
    candidates = min(candidates, job.max_candidates)
    kept = min(candidates, plan.most_kept)
    pairs = 0 if job.method == Method.NONE else kept * candidates - kept * kept // 2
    if job.method == Method.GREEDY and job.multi_label and not job.class_agnostic:
        pairs = min(pairs, candidates * plan.row_count // 2)  # A class has one candidate a row at most.
    if job.method == Method.BLEND:  # Every candidate's box and keypoints are decoded.
        return pairs + candidates * int(4 + job.extras.column_count)
    if job.box_format == BoxFormat.CXCYWHR:
        return pairs * _ROTATED_PAIR_WORK
    return pairs * _SOFT_PAIR_WORK if job.method in SOFT_METHODS else pairs
