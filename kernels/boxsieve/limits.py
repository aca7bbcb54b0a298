"""The limit on a result's size, checked before the result is allocated."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from boxsieve.errors import InvalidInput

# A result may always be this large, or this many times its input.
_ALWAYS_ALLOWED_BYTES = 2 * 2**30
_ALLOWED_GROWTH = 32

_max_bytes: ContextVar[int | None] = ContextVar("boxsieve_result_limit", default=None)


class ResultTooLarge(InvalidInput):
    def __init__(self, needed: int, limit: int) -> None:
        super().__init__(needed, limit)
        self.needed = needed
        self.limit = limit

    def __str__(self) -> str:
        return (
            f"the result would take {self.needed:,} bytes, over the limit of {self.limit:,}; results are "
            "padded to max_detections (or max_total_size), so lower that, or send less input at a time"
        )


@contextmanager
def result_limit(max_bytes: int) -> Iterator[None]:
    """Refuse larger results in this thread or task, in place of the library's own limit."""
    token = _max_bytes.set(max_bytes)
    try:
        yield
    finally:
        _max_bytes.reset(token)


def check_result_size(needed: int, input_bytes: int) -> None:
    limit = _max_bytes.get()
    if limit is None:
        if needed <= _ALWAYS_ALLOWED_BYTES:
            return
        limit = max(_ALWAYS_ALLOWED_BYTES, _ALLOWED_GROWTH * input_bytes)
    if needed > limit:
        raise ResultTooLarge(needed, limit)
