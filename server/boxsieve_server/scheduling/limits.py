"""Limits on what one request may ask of the kernels."""

from boxsieve import InvalidInput
from boxsieve.engine import Control, Cost
from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import ReplyTooLarge


class ResultLimit(Control):
    """Refuses with an error of the server's own, so that the status can name the flag."""

    def check_result_size(self, needed: int, input_bytes: int = 0) -> None:
        try:
            super().check_result_size(needed, input_bytes)
        except InvalidInput as error:
            raise ReplyTooLarge(str(error)) from None


def check_count(count: int, limit: int, kind: str, flag: str, cure: str) -> None:
    if count > limit:
        raise InvalidInput(
            f"the request has {count:,} {kind}, above the server's limit of {limit:,} ({flag}); {cure}"
        )


def check_image_count(count: int, limit: int) -> None:
    check_count(count, limit, "images", "--max-images", "split the batch")


def check_shape(cost: Cost, settings: Settings) -> None:
    if not cost.row_count:  # The result is all padding, so its size is already known.
        ResultLimit(settings.max_result_bytes).check_result_size(cost.result_bytes)
    check_image_count(cost.image_count, settings.max_images)
    check_count(cost.row_count, settings.max_rows, "rows an image", "--max-rows", "split it into tiles")
    check_count(cost.class_count, settings.max_classes, "classes", "--max-classes", "check its layout")


def check_work(cost: Cost, settings: Settings) -> None:
    cure = "raise score_threshold, lower max_detections or max_candidates, or send fewer boxes at a time"
    check_count(cost.work, settings.max_work, "units of work", "--max-work", cure)
