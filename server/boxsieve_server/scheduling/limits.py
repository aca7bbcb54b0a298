"""Limits on what one request may ask of the kernels. They go by shapes and options, before any work."""

from dataclasses import dataclass

from boxsieve import InvalidInput
from boxsieve.engine import Cost
from boxsieve_server.config.settings import Settings

# At worst a second, and a batch of 32 YOLO frames is under half of it.
_MOST_QUICK_WORK = 25 * 10**7


class IsLong(Exception):
    """The job is within the limits, but belongs on the worker for long jobs."""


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

    def check(self, cost: Cost) -> None:
        """Raises `InvalidInput` or `IsLong`."""
        settings, work = self.settings, cost.work
        check_image_count(cost.image_count, settings.max_images)
        check_count(cost.row_count, settings.max_rows, "rows an image", "--max-rows", "split it into tiles")
        check_count(cost.class_count, settings.max_classes, "classes", "--max-classes", "check its layout")
        cure = "lower max_detections or max_candidates, or send fewer boxes at a time"
        check_count(work, settings.max_work, "units of work at worst", "--max-work", cure)
        if work > _MOST_QUICK_WORK and not self.takes_long_jobs:
            raise IsLong
