"""What the host of a call decides: how large its result may be, and whether it should stop."""

from typing import NamedTuple

import numpy as np

from boxsieve.basics.errors import Cancelled, ResultTooLarge

# Unless the host says otherwise, a result may always be this large, or this many times its input.
_ALWAYS_ALLOWED_BYTES = 2 * 2**30
_ALLOWED_GROWTH = 32


class Cancellation:
    """Stops a running call from any thread. The kernels poll `flag`."""

    __slots__ = ("flag",)

    def __init__(self) -> None:
        self.flag = np.zeros(1, np.int32)

    def cancel(self) -> None:
        self.flag[0] = 1


class Control(NamedTuple):
    max_result_bytes: int | None = None
    cancellation: Cancellation | None = None

    def check_result_size(self, needed: int, input_bytes: int) -> None:
        limit = self.max_result_bytes
        if limit is None:
            if needed <= _ALWAYS_ALLOWED_BYTES:
                return
            limit = max(_ALWAYS_ALLOWED_BYTES, _ALLOWED_GROWTH * input_bytes)
        if needed > limit:
            raise ResultTooLarge(
                f"the result would take {needed:,} bytes, over the limit of {limit:,}",
                cure="results are padded to $max_detections (or max_total_size), so lower that, or send "
                "less input at a time",
            )

    def check_cancelled(self) -> None:
        if self.cancellation is not None and self.cancellation.flag[0]:
            raise Cancelled("the call was cancelled")


UNATTENDED = Control()
"""For a call in the user's own process."""
