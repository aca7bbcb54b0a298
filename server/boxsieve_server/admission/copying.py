"""Keeps gRPC's copies of a large body from stopping the event loop.

In the last step of a read, gRPC copies the body piece by piece with the GIL, and then joins the pieces
without it. For a large body that step is taken in a thread, into pages that are already mapped.
"""

import asyncio
import types
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from boxsieve_server import allocator

_PIECE_BYTES = 128 * 2**10

_copier = ThreadPoolExecutor(1, "copy")  # The budget has room for the copies of one body at a time.

Steps = Generator[Any, None, Any]


@types.coroutine
def read_body(reading: Awaitable[Any], on_arrival: Callable[[], int | None]) -> Steps:
    """`on_arrival` gives the bytes to map for a large body, and None for a small one."""
    steps = reading.__await__()
    arrival = next(steps)
    with suppress(Exception):  # The read's last step reports it.
        yield arrival
    if (size := on_arrival()) is None:
        return (yield from steps)
    # Only the last step frees gRPC's buffer, so it runs even if the call is cancelled.
    return (yield from asyncio.shield(asyncio.wrap_future(_copier.submit(_copy, steps, size))))


def _copy(steps: Steps, size: int) -> Any:
    allocator.mapped(_PIECE_BYTES, size * 3 // 2 // _PIECE_BYTES)  # Other bodies take some meanwhile.
    try:
        next(steps)
    except StopIteration as end:
        return end.value
