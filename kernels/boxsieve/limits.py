"""The limit on a result's size, checked before it is allocated, and a host's own check of each plan."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from typing import Any

from boxsieve.errors import InvalidInput

# A result may always be this large, or this many times its input.
_ALWAYS_ALLOWED_BYTES = 2 * 2**30
_ALLOWED_GROWTH = 32

_max_bytes: ContextVar[int | None] = ContextVar("boxsieve_result_limit", default=None)
_plan_check: ContextVar[Callable[[Any], None] | None] = ContextVar("boxsieve_plan_check", default=None)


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


def limited_context(max_bytes: int) -> Context:
    """Calls that `run` in it refuse larger results, in place of the library's own limit."""
    context = Context()
    context.run(_max_bytes.set, max_bytes)
    return context


@contextmanager
def plan_check(check: Callable[[Any], None]) -> Iterator[None]:
    """In this thread or task, show `check` each plan before it runs, so that it can raise."""
    token = _plan_check.set(check)
    try:
        yield
    finally:
        _plan_check.reset(token)


def check_plan(plan: Any) -> None:
    if check := _plan_check.get():
        check(plan)


def check_result_size(needed: int, input_bytes: int) -> None:
    limit = _max_bytes.get()
    if limit is None:
        if needed <= _ALWAYS_ALLOWED_BYTES:
            return
        limit = max(_ALWAYS_ALLOWED_BYTES, _ALLOWED_GROWTH * input_bytes)
    if needed > limit:
        raise ResultTooLarge(needed, limit)
