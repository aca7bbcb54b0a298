"""Limits on what one request may ask of the kernels. They go by shapes and options, before any work."""

from dataclasses import dataclass

from boxsieve import InvalidInput
from boxsieve.planning.job import SOFT_METHODS, BoxFormat, Method
from boxsieve.planning.plan import Plan
from boxsieve_server.config.settings import Settings

# One pair of upright boxes took at worst 4.6 ns on the CPU; 20 ns in soft-NMS, and 240 ns when rotated.
_SOFT_PAIR_WORK, _ROTATED_PAIR_WORK = 4, 50
# At worst a second, and a batch of 32 YOLO frames is under half of it.
_MOST_QUICK_WORK = 25 * 10**7


class IsLong(Exception):
    """The job is within the limits, but belongs on the worker for long jobs."""


def work_of(plan: Plan) -> int:
    """The scores to read, plus the pairs of boxes that the worst input of this shape would compare."""
    job, kept = plan.template, plan.most_kept
    candidates = min(plan.capacity, job.max_candidates)
    pairs = 0 if job.method == Method.NONE else kept * candidates - kept * kept // 2
    if job.method == Method.GREEDY and job.multi_label and not job.class_agnostic:
        pairs = min(pairs, candidates * plan.row_count // 2)  # A class has one candidate a row at most.
    if job.box_format == BoxFormat.CXCYWHR:
        pairs *= _ROTATED_PAIR_WORK
    elif job.method in SOFT_METHODS:
        pairs *= _SOFT_PAIR_WORK
    return plan.image_count * (plan.row_count * plan.class_count + pairs)


def check_count(count: int, limit: int, kind: str, flag: str, cure: str) -> None:
    if count > limit:
        raise InvalidInput(
            f"the request has {count:,} {kind}, above the server's limit of {limit:,} ({flag}); {cure}"
        )


def check_image_count(count: int, limit: int) -> None:
    check_count(count, limit, "images", "--max-images", "split the batch")


@dataclass(frozen=True)
class WorkLimits:
    settings: Settings
    takes_long_jobs: bool

    def check(self, plan: Plan) -> None:
        """Raises `InvalidInput` or `IsLong`."""
        settings, work = self.settings, work_of(plan)
        passes = plan.template.images_per_box_set  # ONNX's operator runs each class as an image.
        check_image_count(plan.image_count // passes, settings.max_images)
        check_count(plan.row_count, settings.max_rows, "rows an image", "--max-rows", "split it into tiles")
        classes = max(plan.class_count, passes)
        check_count(classes, settings.max_classes, "classes", "--max-classes", "check its layout")
        cure = "lower max_detections or max_candidates, or send fewer boxes at a time"
        check_count(work, settings.max_work, "units of work at worst", "--max-work", cure)
        if work > _MOST_QUICK_WORK and not self.takes_long_jobs:
            raise IsLong
